"""The estimators, and the L-BFGS-B driver and blocked objective beneath them."""
