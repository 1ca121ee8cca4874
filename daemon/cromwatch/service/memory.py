"""Tuning the garbage collector and the allocator."""

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
# M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, and M_ARENA_MAX, since only the first arena can be trimmed whole.
_MALLOC_OPTIONS = ((-1, 128 * 2**20), (-3, 32 * 2**20), (-8, 1))


@contextmanager
def loading_modules() -> Iterator[None]:
    """Modules live as long as the process, so looking through them for garbage only costs time."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are tiny, and idle threads spin
    gc.disable()
    yield
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def keep_freed_memory() -> None:
    """Left alone, glibc returns each batch's arrays to the kernel, and faults them in again for the next."""
    if _IS_GLIBC:
        for option, value in _MALLOC_OPTIONS:
            _LIBC.mallopt(option, value)


def give_memory_back() -> None:
    gc.collect()
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
