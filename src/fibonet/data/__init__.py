"""From a folder of scans to batches: manifest, cache, groups and split."""
