"""Errors, atomic writes, devices, config loading and memory allocation."""
