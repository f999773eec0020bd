"""A run on disk: its manifest, its files, and loading it again."""
