"""Question files, the identity of questions, splits, and prediction files."""
