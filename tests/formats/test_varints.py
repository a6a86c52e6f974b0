from hypothesis import given, settings
from hypothesis import strategies as st

from tb_steptime.formats.proto.varints import leading_fields
from tb_steptime.formats.proto.xplane import pb
from tests.support import every

VALUE = st.none() | st.integers(-5, 300) | st.integers(0, 2**63 - 1)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(VALUE, VALUE, VALUE, st.booleans())))
def test_it_agrees_with_protobuf_or_says_that_it_cannot(rows):
    messages = [
        pb.Event(metadata=a, offset=b, duration=c, stats=[{"key": 1}] * stats).SerializeToString()
        for a, b, c, stats in rows
    ]
    columns, usual = leading_fields(messages, 3)
    for index, (*given_values, _) in enumerate(rows):
        values = [value or 0 for value in given_values]
        assert usual[index] == every(0 <= value < 2**56 for value in values)
        assert not usual[index] or [column[index] for column in columns] == values
