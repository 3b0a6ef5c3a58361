"""Metrics, tables and figures from prediction files, with no model loaded."""
