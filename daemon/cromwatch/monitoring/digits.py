"""Reading decimals eight characters at a time, as the bytes of one 64-bit word.

This takes half the time of arithmetic on each column of characters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Counts = NDArray[np.uint8]

_ZEROS = np.uint64(int.from_bytes(b"0" * 8))
_LAST_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)
_POINT = ord(".") ^ ord("0")  # a comma becomes this too, once ORed with 2
_POWERS_OF_TEN = 10 ** np.arange(16)
# Neighbours join into numbers of 2, 4 and then 8 digits: the bits of each, its base, and which lanes to keep.
_JOINS = ((8, 10, 0x00FF00FF00FF00FF), (16, 100, 0x0000FFFF0000FFFF), (32, 10_000, 0xFFFFFFFF))


class _Read(NamedTuple):
    digits: NDArray[np.int64]  # as a whole number, with any point left out
    points: Counts
    decimals: Counts
    has_others: NDArray[np.bool_]


def decimals_before(
    text: NDArray[np.uint8], end: NDArray[np.intp], length: NDArray[np.intp]
) -> NDArray[np.float64]:
    """NaN unless the characters are digits with at most one point or comma, and 16 at most."""
    words = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    digits, points, decimals, has_others = _read(words[end - 8], length)
    if len(long := np.flatnonzero(length > 8)):
        front = _read(words[end[long] - 16], length[long] - 8)
        digits[long] += front.digits * _POWERS_OF_TEN.take(8 - points[long])
        decimals[long] += (front.decimals + 8) * front.points
        points[long] += front.points
        has_others[long] |= front.has_others | (length[long] > 16)
    values: NDArray[np.float64] = digits / _POWERS_OF_TEN.astype(float).take(decimals, mode="clip")
    values[has_others | (points > 1) | (length <= points)] = np.nan
    return values


def _read(words: Words, length: NDArray[np.intp]) -> _Read:
    """The last `length` characters of each word, in which the first character is the lowest byte."""
    words = (words ^ _ZEROS) & _LAST_BYTES.take(length, mode="clip")
    characters = words.view(np.uint8)
    point = (characters | 2 == _POINT).view(np.uint64)  # the lowest bit of its byte
    has_others = (characters > 9).view(np.uint64) != point
    points = np.bitwise_count(point)
    before_point = point - points
    words &= ~(point * 0xFF)
    words += (words & before_point) * 0xFF  # moves them up a byte, into the point's place
    for bits, base, lanes in _JOINS:
        words *= np.uint64(base << bits | 1)
        words >>= np.uint64(bits)
        words &= np.uint64(lanes)
    decimals = (7 - (np.bitwise_count(before_point) >> 3)) * points
    return _Read(words.view(np.int64), points, decimals, has_others)
