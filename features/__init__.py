"""Files to embeddings. Nothing is imported here, so that stage two loads no decoder and no CLIP."""
