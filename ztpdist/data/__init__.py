"""Counts, checked once when they are made, with their readers and writers."""
