"""CRC-32C, which event files need and the standard library lacks.

A loop over the bytes would hold the interpreter lock for a long time on each trace. Instead the
message is one big integer, a polynomial over GF(2), whose first part is folded onto the rest with
shifts and XORs that leave its remainder unchanged. Only the last few bytes go through a table.
"""

from __future__ import annotations

from functools import lru_cache

_POLYNOMIAL = 0x82F63B78  # reflected, as is everything here: bit 0 is the highest power
_ONES = 0xFFFFFFFF
_SHORT = 128  # bytes; below this the table is faster


def _times_x(value: int, times: int = 1) -> int:
    for _ in range(times):
        value = (value >> 1) ^ (_POLYNOMIAL if value & 1 else 0)
    return value


_TABLE = [_times_x(byte, 8) for byte in range(256)]


@lru_cache(maxsize=None)
def _x_to_the(power: int) -> int:
    """x ** power modulo the polynomial, for a power of two."""
    if power == 1:
        return 1 << 30
    root, square = _x_to_the(power // 2), 0
    for bit in range(32):
        square = _times_x(square) ^ (root if root >> bit & 1 else 0)
    return square


def crc32c(data: bytes) -> int:
    crc = _ONES
    if len(data) > _SHORT:
        message, bits = int.from_bytes(data, "little") ^ crc, 8 * len(data)
        while bits > 8 * _SHORT:
            cut = 1 << (((bits - 31) // 2).bit_length() - 1)
            head, message, bits = message & ((1 << cut) - 1), message >> cut, bits - cut
            factor = _times_x(_x_to_the(cut), 31)
            for bit in range(32):
                if factor >> bit & 1:
                    message ^= head << bit
        data, crc = message.to_bytes(bits // 8, "little"), 0
    for byte in data:
        crc = _TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return crc ^ _ONES
