"""A study's output folder, and all that is kept in it."""
