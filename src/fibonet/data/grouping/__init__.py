"""Related scans: copies, slice chains and patients."""
