"""BraTS cases, their descriptors, and EL-APMC beside its rivals."""
