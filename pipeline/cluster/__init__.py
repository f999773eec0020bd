"""Runs calls as Slurm jobs."""
