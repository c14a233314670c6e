"""Scans to vectors: embeddings, maps of the tumour, and region maps."""
