"""Rendering of predictions: as a web page, a notebook cell or terminal text."""
