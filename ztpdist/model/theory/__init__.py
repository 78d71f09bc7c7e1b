"""The bounds of the two papers."""
