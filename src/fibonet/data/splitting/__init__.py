"""Which scans train, validate and test."""
