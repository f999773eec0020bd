"""Annotations, settings, the stages, metrics, reports and the command line."""
