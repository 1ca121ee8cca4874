"""When freed memory goes back to the system."""

import ctypes
import gc

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
# M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, and M_ARENA_MAX, since only the first arena can be trimmed whole.
_MALLOC_OPTIONS = ((-1, 128 * 2**20), (-3, 32 * 2**20), (-8, 1))


def keep_freed_memory() -> None:
    """Left alone, glibc returns each batch's arrays to the kernel, and faults them in again for the next."""
    if _IS_GLIBC:
        for option, value in _MALLOC_OPTIONS:
            _LIBC.mallopt(option, value)


def give_memory_back() -> None:
    gc.collect()
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
