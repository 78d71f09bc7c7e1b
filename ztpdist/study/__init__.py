"""Sweeps: their config, cells, stores and clusters."""
