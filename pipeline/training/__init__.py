"""The parts of training: data in memory, the split, the loop, the history and the run folder."""
