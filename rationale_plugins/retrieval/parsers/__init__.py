"""Converters from HTML, DOCX and PDF to Markdown. They need the `documents` extra."""
