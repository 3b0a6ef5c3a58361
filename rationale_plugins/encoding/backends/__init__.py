"""Encoder layers and kernels for specific hardware."""
