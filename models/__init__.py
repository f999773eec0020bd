"""Tensors to scores. models/qtg.py is the paper's model, and points to each equation."""
