"""Blocked kernels, the objective, the solver, and where they run. It knows no estimator."""
