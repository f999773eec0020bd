"""A rendered traffic data set in SUTD-TrafficQA's format, for a first run."""
