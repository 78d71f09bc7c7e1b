"""The mathematics: families, dropouts, priors, the CP model, simulation and theory."""
