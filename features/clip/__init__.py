"""Frozen CLIP: OpenAI's ViT-B/32, or another of open_clip's models."""
