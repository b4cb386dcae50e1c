"""One run from start to end: the main model, then the experiments, with saving along the way."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from handgrad.callbacks import PeriodicCheckpoint
from handgrad.catalog import LectureEntry
from handgrad.config import Request
from handgrad.experiment import Experiment, Lab
from handgrad.i18n import translate, translate_markdown
from handgrad.reporting import canvas, page, summary
from handgrad.reporting.dashboard import Dashboard
from handgrad.reporting.progress import ProgressBar
from handgrad.reporting.record import ExperimentResult, RunRecord
from handgrad.training.checkpoint import FORMAT, Checkpoint, save_trainings
from handgrad.training.interrupts import INTERRUPTS
from handgrad.training.sweep import FitOptions, Sweep
from handgrad.training.sweep_builder import SweepBuilder


class LectureRunner:
    def __init__(
        self,
        entry: LectureEntry,
        builder: SweepBuilder,
        request: Request,
        record: RunRecord,
        experiments: Sequence[Experiment],
        previous: Checkpoint | None = None,
    ) -> None:
        """`previous` is the checkpoint that a resumed run continues."""
        self.entry, self.builder, self.request, self.record = entry, builder, request, record
        self.pending = list(experiments)
        self.dashboard = Dashboard(record, request.get_value("plots"))
        self.data_format = previous.data_format if previous else FORMAT

    def run(self, progress: ProgressBar, user_options: FitOptions) -> None:
        """On Ctrl-C or SIGTERM, the run is saved before the exception propagates."""
        self.progress = progress
        try:
            self._save()
            if main := self.record.main:
                checkpoint = PeriodicCheckpoint(self._save_checkpoint)
                self._train(main, "", None, replace(user_options, callbacks=[checkpoint]))
                if self.pending or self.dashboard.has_plots:  # slow work follows
                    self._save()
                self.dashboard.write_main(main)
            self.dashboard.write_lesson(translate_markdown(self.entry.text))
            while self.pending:
                self._run_experiment(self.pending[0])
                del self.pending[0]
            for sweep in self.builder.pretrainings:
                self.dashboard.write_history(sweep, "pretraining")
        except INTERRUPTS:
            self._save()
            raise
        self.record.interrupted = False
        self._save()
        page.write_report(self.record, self.entry.key)

    def _train(
        self, sweep: Sweep, name: str, experiment: str | None, options: FitOptions | None = None
    ) -> None:
        options = replace(
            options or FitOptions(),
            get_logger=partial(self.dashboard.get_logger, experiment=experiment, sweep_name=name),
            report_progress=partial(self.progress.update, experiment or translate("training")),
            directory=self.record.directory,
        )
        sweep.train(options)

    def _run_experiment(self, function: Experiment) -> None:
        result = ExperimentResult(
            function.__name__, translate_markdown(inspect.getdoc(function) or "")
        )
        shared = {name: self.request.get_value(name) for name in ("seed", "device")}
        train = partial(self._train, experiment=result.name)
        lab = Lab(self.builder, result, shared, train, self.record.main, self.record.directory)
        self.progress.update(result.name, 0)
        with canvas.use_style():
            try:
                function(lab)
            except SystemExit as error:  # a stock Trainer turns Ctrl-C into SystemExit(1)
                raise (
                    error.__context__ if isinstance(error.__context__, INTERRUPTS) else error
                ) from None
            self.dashboard.write_experiment(result, lab.canvases)
        self.record.experiments.append(result)

    def _save(self) -> None:
        summary.write_summary(self.record)
        self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        sweep = self.record.saved_sweep
        Checkpoint(
            lecture=self.entry.key,
            request=self.record.request,
            experiments=[function.__name__ for function in self.pending],
            fingerprint=self.record.main.fingerprint if self.record.main else None,
            data_format=self.data_format,
            trainings=save_trainings(sweep.trainings) if sweep else [],
            best=sweep.trainings.index(sweep.final) if sweep else 0,
        ).save(self.record.directory)
