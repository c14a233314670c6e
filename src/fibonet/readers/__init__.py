"""Files as slices: one module for each format."""
