"""From a model's scores to metrics, intervals and probabilities."""
