"""OpenAI's frozen CLIP ViT-B/32."""
