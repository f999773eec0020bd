"""What can go wrong between a file and its embedding."""


class VideoError(Exception):
    """One video cannot be read. The message is the cause, without the file's name."""


class WeightsError(Exception):
    """CLIP's weights cannot be fetched or loaded."""
