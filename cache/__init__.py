"""Embeddings on disk. docs/cache.md describes the format."""

from qtgvqa.cache.errors import CacheError, NotCachedError
from qtgvqa.cache.reader import FeatureCache
from qtgvqa.cache.writer import CacheWriter

__all__ = ["CacheError", "CacheWriter", "FeatureCache", "NotCachedError"]
