"""Fitting a study's cells: their order, their batches, and the work on each."""
