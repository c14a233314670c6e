"""BraTS cases, their descriptors, and a grader beside its rivals."""
