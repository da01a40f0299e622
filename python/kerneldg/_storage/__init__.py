"""Saved models: plain arrays and JSON, never pickle. docs/serving.md describes the format."""

from .archive import FORMAT_VERSION, Stored, load, read, save

__all__ = ["FORMAT_VERSION", "Stored", "load", "read", "save"]
