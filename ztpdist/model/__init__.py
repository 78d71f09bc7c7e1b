"""What the mathematics talks about: counts, likelihoods, CP models, simulation and bounds."""
