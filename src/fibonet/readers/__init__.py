"""Files as slices: one module for each format, and in `formats` the table of them."""
