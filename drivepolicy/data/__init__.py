"""The scene store, one converter for each source, and training samples."""
