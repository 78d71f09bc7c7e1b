"""From a table to `Counts`."""
