"""Video files to the square frames that CLIP sees."""
