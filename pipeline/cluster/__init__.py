"""Runs commands as Slurm jobs."""
