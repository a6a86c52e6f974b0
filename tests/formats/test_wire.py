"""Columns of fields agree with the protobuf library."""

import random

from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_steptime.formats.proto.schema import messages
from tb_steptime.formats.proto.wire import Messages, integer, nested

pb = messages(Row="a:int64=1 b:bytes=2 c:int64*=300 d:double=4 e:float=5 items:bytes*=6")
INT = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)
FIELDS = {"a": INT, "b": st.binary(max_size=200), "c": st.lists(INT, max_size=3)}
FIELDS |= {"d": st.just(1.5), "e": st.just(2.5), "items": st.lists(st.binary(), max_size=3)}
# Messages in a row are one message, with its fields out of order and repeated.
ROW = st.lists(st.fixed_dictionaries({}, optional=FIELDS), max_size=3).map(
    lambda parts: b"".join(pb.Row(**part).SerializeToString() for part in parts)
)


def read(items):
    found = Messages.of(items)
    try:
        a, b = found.last(integer(1), nested(2))
        counts, c = found.every(integer(300))
    except DecodeError:
        return None
    return a.tolist(), found.at(b).items(), counts.tolist(), c.tolist()


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(ROW, max_size=6))
def test_valid_messages(items):
    rows = [pb.Row.FromString(item) for item in items]
    expected = [row.a for row in rows], [row.b for row in rows], [len(row.c) for row in rows]
    assert read(items) == (*expected, [value for row in rows for value in row.c])

    def split():
        parts = Messages.of(items).split(6)
        return [
            pb.Row.FromString(rest + pb.Row(items=own.items()).SerializeToString())
            for rest, own in parts
        ]

    assert split() == rows


def test_damaged_messages():
    dice, refused = random.Random(0), 0
    whole = pb.Row(a=-5, b=b"text", c=[1, 2**40], d=1, e=1).SerializeToString()
    for _ in range(1500):
        data = bytearray(whole[: dice.choice([len(whole), dice.randint(1, len(whole))])])
        data[dice.randrange(len(data))] = dice.choice([0, 0x80, 0xFF, dice.randrange(256)])
        found = read([whole, bytes(data), whole])
        refused += found is None
    assert 300 < refused < 1400
