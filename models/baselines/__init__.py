"""The comparison models of the paper's Table 1, and one that sees no video."""
