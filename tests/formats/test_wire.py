"""Columns of fields agree with a parse of each message."""

import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_steptime.formats.proto import wire
from tb_steptime.formats.proto.schema import messages

pb = messages(Row="a:int64=1 b:bytes=2 c:int64=3 rows:Row*=4 d:double=5")
INT = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)
FIELDS = {"a": INT, "b": st.binary(max_size=200), "c": INT, "d": st.just(1.5)}
INNER = st.lists(st.fixed_dictionaries({}, optional=FIELDS), max_size=3)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.fixed_dictionaries({}, optional=FIELDS | {"rows": INNER}), max_size=6))
def test_each_value_goes_to_its_own_message(listed):
    rows = [pb.Row(**fields) for fields in listed]
    items = [row.SerializeToString() for row in rows]
    b, inner = wire.every(items, wire.Field("bytes", 2), wire.Field("int64", 1, inside=(4,)))
    found = *wire.integers(items, 1, 3), b.last()
    assert list(zip(*found, strict=True)) == [(row.a, row.c, row.b) for row in rows]
    assert list(zip(inner.owner, inner.values, strict=True)) == [
        (at, one.a) for at, row in enumerate(rows) for one in row.rows if one.HasField("a")
    ]


def test_a_message_that_is_cut_short_does_not_take_the_next_ones_values():
    whole = pb.Row(a=300, b=b"some text", c=2**40).SerializeToString()
    for size in set(range(1, len(whole))) - {3, 14}:  # these are the ends of fields
        with pytest.raises(DecodeError):
            wire.integers([whole, whole[:size], whole], 1, 3)
