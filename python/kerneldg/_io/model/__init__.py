"""Saved models: plain arrays and JSON, never pickle. docs/file-format.md describes the format."""

from .files import FORMAT_VERSION, MODEL_FILE, Stored, load, load_metadata, read, save, write

__all__ = [
    "FORMAT_VERSION",
    "MODEL_FILE",
    "Stored",
    "load",
    "load_metadata",
    "read",
    "save",
    "write",
]
