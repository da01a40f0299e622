"""Model files and ONNX: plain arrays and JSON, never pickle. See docs/file-format.md."""
