"""The Lightning Logger that writes one TensorBoard run.

Lightning's TensorBoardLogger starts a thread for each run and writes an event for each number,
which takes longer than training these models. Here a log point is one event.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from handgrad.files import report_write_errors
from handgrad.reporting import events

FLUSH_INTERVAL = 1  # seconds
OVERVIEW = "0_overview/"  # TensorBoard sorts its groups of charts by name
OVERVIEW_TAGS = ("val/accuracy", "val/rmse", "train/accuracy", "train/rmse")


class TensorBoardLogger(Logger):
    """Write a run as one new event file, which replaces any earlier ones in its directory.

    Args:
        directory: The directory of the TensorBoard run.
        prefix: The start of each scalar's tag. It groups an experiment's charts.
        keeps: Whether the earlier value with this (step, tag) is copied to the new file.
            A later value with the same step and tag is then ignored.
    """

    def __init__(
        self,
        directory: Path,
        prefix: str = "",
        keeps: Callable[[int, str], bool] = lambda step, tag: False,
    ) -> None:
        super().__init__()
        self.directory, self.prefix = directory, prefix
        self.stale_paths = events.find_event_files(directory)
        self.path = directory / f"events.out.tfevents.{time.time_ns()}"
        # START makes a running Python event loader drop earlier points. It ignores a run's first.
        start = Event(wall_time=time.time(), session_log=SessionLog(status=SessionLog.START))
        self.pending = [Event(wall_time=time.time(), file_version="brain.Event:2"), start, start]
        self.next_flush_time = time.monotonic() + FLUSH_INTERVAL
        self.kept: set[tuple[int, str]] = set()
        for event in events.read_events(directory) if self.stale_paths else ():
            step = event.step
            values = [value for value in event.summary.value if keeps(step, value.tag)]
            self._add_event(event.wall_time, step, Summary(value=values))
            self.kept.update((step, value.tag) for value in values)

    # ModelCheckpoint saves under save_dir/name/version, which is this logger's directory.

    @property
    def save_dir(self) -> str:
        return str(self.directory)

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        summary = events.create_scalar_summary(metrics, self.prefix)
        if not self.prefix and "train/loss" in metrics:
            summary.value.add(tag=f"{OVERVIEW}cost", simple_value=metrics["train/loss"])
            if tag := next((tag for tag in OVERVIEW_TAGS if tag in metrics), None):
                summary.value.add(tag=OVERVIEW + tag, simple_value=metrics[tag])
        self.log_summaries([(step or 0, summary)])

    def log_hyperparams(
        self, params: Any, *args: Any, has_failed: bool = False, **kwargs: Any
    ) -> None:
        self.log_summaries([(0, events.create_session_summary(params, has_failed))])

    def log_summaries(self, items: Iterable[tuple[int, Summary]]) -> None:
        """Each summary comes with its step, the number of updates."""
        for step, summary in items:
            self._add_event(time.time(), step, summary)
        if time.monotonic() > self.next_flush_time:
            self.flush()

    def _add_event(self, wall_time: float, step: int, summary: Summary) -> None:
        if self.kept:
            summary = Summary(value=[v for v in summary.value if (step, v.tag) not in self.kept])
        if summary.value:
            self.pending.append(Event(wall_time=wall_time, step=step, summary=summary))

    def finalize(self, status: str) -> None:
        self.flush()

    def flush(self) -> None:
        if not self.pending:
            return
        with report_write_errors(self.directory):
            self.directory.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.writelines(map(events.encode_record, self.pending))
            # TensorBoard keeps a run's first hyperparameters, even after START. The files are
            # emptied and not deleted, since a running Python loader stops at a missing file.
            while self.stale_paths:
                self.stale_paths.pop().write_bytes(b"")
        self.pending, self.next_flush_time = [], time.monotonic() + FLUSH_INTERVAL
