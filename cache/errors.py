"""What can go wrong with a cache."""


class CacheError(Exception):
    """The cache is missing or damaged, or holds other features than those asked for."""


class NotCachedError(CacheError, KeyError):
    """A video or a sentence is not in the cache."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes
