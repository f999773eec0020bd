"""The parts of stage one: what a cache lacks, embedding it, and importing it."""
