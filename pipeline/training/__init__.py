"""The optimiser's steps, the epochs, and the choice of one."""
