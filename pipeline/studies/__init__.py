"""The paper's tables and figures, from several seeds."""
