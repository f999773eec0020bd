"""Video files to the 224 x 224 frames that CLIP sees."""
