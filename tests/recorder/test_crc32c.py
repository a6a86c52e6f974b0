import random

import google_crc32c
import pytest

from tb_steptime.recorder.log.crc32c import crc32c


@pytest.mark.parametrize("sizes", [range(600), [4095, 4096, 4100, 65_540, 1_000_003]])
def test_agrees_with_the_reference(sizes):
    for size in sizes:
        for data in (random.Random(size).randbytes(size), bytes(size), b"\xff" * size):
            assert crc32c(data) == google_crc32c.value(data), size
