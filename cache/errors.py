"""What can go wrong with a cache."""

from pathlib import Path


class CacheError(Exception):
    """The cache is missing or damaged, or holds other features than those asked for."""


class DamagedShardError(CacheError):
    """The bytes could be read, and are not those that were written."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return (
            f"{self.path}: the shard is damaged ({self.cause}). "
            "`qtgvqa cache verify --drop` keeps what is sound, and the next extraction redoes the rest."
        )


class NewerShardError(CacheError):
    """A later release wrote it."""


class NotCachedError(CacheError, KeyError):
    """A video or a sentence is not in the cache."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes
