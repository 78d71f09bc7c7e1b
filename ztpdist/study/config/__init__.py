"""What a study asks for: its file, checked, and the grid of cells that it spells."""
