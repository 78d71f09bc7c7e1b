"""What the CP estimators share: the fit itself, the held-out search and structural zeros."""
