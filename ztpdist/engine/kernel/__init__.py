"""Compiled code. Importing anything here loads numba."""
