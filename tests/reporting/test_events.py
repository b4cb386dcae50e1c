import io

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from handgrad.reporting import events


@pytest.mark.parametrize("size", [0, 1, 300, 70_000])
def test_a_record_has_the_bytes_of_tensorboards_own_writer(size):
    event = Event(step=size, summary=events.create_image_summary("image", b"\xf7" * size))
    expected = io.BytesIO()
    RecordWriter(expected).write(event.SerializeToString())
    assert events.encode_record(event) == expected.getvalue()
