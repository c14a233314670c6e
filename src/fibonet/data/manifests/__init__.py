"""From a folder or a table to a row for each scan."""
