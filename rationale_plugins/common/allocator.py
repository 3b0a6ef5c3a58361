"""Allocator settings that reuse freed memory between steps.

By default glibc returns every large tensor to the system, and the next step pays a page fault for
each 4 KB of it. oneDNN caches kernels for 1,024 matrix multiplication shapes. Attention needs
fewer, and packed inputs seldom repeat a shape, so the remainder only fragment the heap.
"""

import ctypes
import os
import platform

import numpy as np

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def raise_malloc_thresholds() -> None:
    """Make glibc retain freed blocks without changing a setting, for use in a host application.

    glibc retains up to twice the size of the largest freed block, if that was under 32 MiB.
    """
    np.empty(31 << 20, np.uint8)


def reuse_freed_memory() -> None:
    """Disable heap trimming and limit the kernel caches, for a process that runs a command."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "512")
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
