"""Columns of fields agree with a parse of each message."""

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
    bundle = wire.bundled([row.SerializeToString() for row in rows])
    a, c = wire.integers(bundle, (1, 3), len(rows))
    assert (a.tolist(), c.tolist()) == ([row.a for row in rows], [row.c for row in rows])
    owners, inner = wire.inner_messages(bundle, 4)
    assert list(zip(owners.tolist(), map(pb.Row.FromString, inner), strict=True)) == [
        (at, one) for at, row in enumerate(rows) for one in row.rows
    ]
