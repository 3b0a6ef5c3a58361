"""The Python API: `load`, `save_report` and the result types."""
