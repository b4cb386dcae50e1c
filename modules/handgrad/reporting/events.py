"""TensorBoard's summary messages and event files.

`torch.utils.tensorboard` is not used, because importing it also imports TensorFlow where that is
installed, as on Colab.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.pr_curve import metadata as pr_curve_metadata
from tensorboard.plugins.text import metadata as text_metadata
from tensorboard.util.tensor_util import make_tensor_proto

HISTOGRAM_BINS = 41
PR_THRESHOLDS = 127
RECORD_HEADER = struct.Struct("<Q4x")  # the payload's length, and a checksum of that length
CHECKSUM_BYTES = 4


def create_scalar_summary(values: Mapping[str, float], prefix: str = "") -> Summary:
    summary = Summary()
    for tag, value in values.items():
        summary.value.add(tag=prefix + tag, simple_value=value)
    return summary


def create_image_summary(tag: str, png: bytes) -> Summary:
    return Summary(value=[{"tag": tag, "image": {"encoded_image_string": png}}])


def create_text_summary(tag: str, markdown: str) -> Summary:
    metadata = text_metadata.create_summary_metadata(None, None)
    tensor = make_tensor_proto(markdown.encode(errors="replace"))
    return Summary(value=[Summary.Value(tag=tag, metadata=metadata, tensor=tensor)])


def create_histogram_summary(tag: str, values: np.ndarray) -> Summary:
    """The bins are symmetric around 0. `values` must be finite."""
    limit = 1.01 * (float(np.abs(values).max()) or 1)
    counts, edges = np.histogram(values.astype(float), HISTOGRAM_BINS, (-limit, limit))
    histogram = HistogramProto(
        min=-limit, max=limit, num=values.size, bucket_limit=edges[1:], bucket=counts
    )
    return Summary(value=[Summary.Value(tag=tag, histo=histogram)])


def create_pr_curve_summary(tag: str, is_positive: np.ndarray, probability: np.ndarray) -> Summary:
    """Both arrays are (samples,)."""
    is_predicted = probability >= np.linspace(0, 1, PR_THRESHOLDS)[:, None]
    tp, fp = (is_predicted & is_positive).sum(1), (is_predicted & ~is_positive).sum(1)
    tn, fn = (~is_positive).sum() - fp, is_positive.sum() - tp
    precision, recall = tp / np.maximum(tp + fp, 1), tp / np.maximum(tp + fn, 1)
    tensor = make_tensor_proto(np.array([tp, fp, tn, fn, precision, recall], np.float32))
    metadata = pr_curve_metadata.create_summary_metadata(None, None, PR_THRESHOLDS)
    return Summary(value=[Summary.Value(tag=tag, metadata=metadata, tensor=tensor)])


def create_session_summary(hyperparameters: Mapping[str, Any], has_failed: bool) -> Summary:
    """Return a row of HParams. It has no schema, which would hide other lectures' columns."""
    start = plugin_data_pb2.SessionStartInfo()
    for name, value in hyperparameters.items():
        if type(value) in (int, float):
            start.hparams[name].number_value = value
        else:
            start.hparams[name].string_value = str(value).encode(errors="replace").decode()
    status = api_pb2.STATUS_FAILURE if has_failed else api_pb2.STATUS_SUCCESS
    contents = {
        hparams_metadata.SESSION_START_INFO_TAG: {"session_start_info": start},
        hparams_metadata.SESSION_END_INFO_TAG: {"session_end_info": {"status": status}},
    }
    summary = Summary()
    for tag, fields in contents.items():
        content = plugin_data_pb2.HParamsPluginData(**fields)
        summary.value.add(tag=tag, metadata=hparams_metadata.create_summary_metadata(content))
    return summary


def encode_record(event: Event) -> bytes:
    """TensorBoard's own writer computes checksums in Python, which takes 0.1 s for a megabyte."""
    payload = event.SerializeToString()
    length = struct.pack("<Q", len(payload))
    return length + _compute_checksum(length) + payload + _compute_checksum(payload)


def _compute_checksum(content: bytes) -> bytes:
    """The masked CRC-32C of the TFRecord format: rotated right by 15 bits, plus a constant."""
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def find_event_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("events.out.tfevents.*"))


def read_events(directory: Path) -> Iterator[Event]:
    """Yield each summary event of a TensorBoard run, up to any truncated record."""
    for path in find_event_files(directory):
        with path.open("rb") as file, suppress(struct.error, DecodeError):
            while header := file.read(RECORD_HEADER.size):
                (length,) = RECORD_HEADER.unpack(header)
                event = Event.FromString(file.read(min(length, path.stat().st_size)))
                if len(file.read(CHECKSUM_BYTES)) == CHECKSUM_BYTES and event.summary.value:
                    yield event
