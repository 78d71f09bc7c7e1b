"""The solver of the nuclear-norm program."""
