"""Keeps the memory of a process flat while weights pass through it."""

import ctypes
import platform

# The numbers of two settings in glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LARGE_BYTES = 2**22


def return_large_buffers() -> None:
    """From now on, a large buffer goes back to the system as soon as it is freed.

    glibc would keep those of up to 32 MB for each thread, which comes to more than is in use.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)
