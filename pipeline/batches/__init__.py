"""From questions and a cache to tensors."""
