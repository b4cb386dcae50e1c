"""All the trainings of one request: a run pair or a sweep's members, their folds, and a refit."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from lightning import Callback
from lightning.pytorch import callbacks as stock_callbacks
from lightning.pytorch.loggers import Logger

from handgrad.callbacks import EarlyStopping, ProgressReport
from handgrad.data.dataset import Dataset
from handgrad.data.splits import NO_SAMPLES, Split
from handgrad.training.building import create_datamodule, create_training
from handgrad.training.classes import get_applicable_settings
from handgrad.training.cross_validation import CrossValidation
from handgrad.training.fit import fit
from handgrad.training.ranking import Ranking, rank_trainings
from handgrad.training.record import Training
from handgrad.training.vectorized import group_trainings

REFIT_NAME = "refit"
EARLY_STOPPING_CLASSES = (EarlyStopping, stock_callbacks.EarlyStopping)


@dataclass
class FitOptions:
    """What a caller adds to each `Trainer.fit` of a sweep."""

    get_logger: Callable[[Training], Logger] | None = None
    callbacks: Sequence[Callback] = ()
    report_progress: Callable[[float], None] = lambda fraction: None
    # The user's own apply to the members, and not to the autograd run or to folds.
    user_callbacks: Sequence[Callback] = ()
    user_loggers: Sequence[Logger] = ()
    directory: Path | None = None


class Sweep:
    """`trainings` are in grid order. A single training is a sweep with one member."""

    def __init__(
        self, dataset: Dataset, fingerprint: str, trainings: list[Training], swept: Sequence[str]
    ) -> None:
        self.dataset, self.fingerprint = dataset, fingerprint
        self.trainings, self.swept = trainings, swept
        self.members = [t for t in trainings if t.is_swept] or trainings[:1]
        self.cross_validation = CrossValidation(
            [m for m in self.members if m.settings.cv and not m.cv]
        )

    def train(self, options: FitOptions | None = None) -> None:
        options = options or FitOptions()
        unfinished = [t for t in self.trainings if t.status == "interrupted"]
        total, done = len(unfinished) + self.cross_validation.training_count, 0
        # Stock callbacks and loggers expect scalar metrics, so members then train one at a time.
        has_user_hooks = options.user_callbacks or options.user_loggers
        groups = ([t] for t in unfinished) if has_user_hooks else group_trainings(unfinished)
        for group in chain(groups, group_trainings(self.cross_validation.create_trainings())):
            progress = ProgressReport(
                options.report_progress, done / total, (done + len(group)) / total
            )
            self._fit_group(group, options, progress)
            for training in group:
                self.cross_validation.collect(training)
            done += len(group)
        if self.best.settings.refit and self.best.status != "diverged" and not self.refitted:
            self.trainings.append(_create_refit(self.best))
            self._fit_group(self.trainings[-1:], options, ProgressReport(options.report_progress))
        self.best.scores_test = True

    def _fit_group(self, group: list[Training], options: FitOptions, progress: Callback) -> None:
        lead = group[0]
        loggers = (
            list(map(options.get_logger, group)) if options.get_logger and lead.is_logged else []
        )
        is_member = lead in self.members
        for logger in options.user_loggers if is_member else ():
            logger.log_hyperparams(get_applicable_settings(lead.settings, lead.model))
            loggers.append(logger)
        # One member's best loss must not stop the next, so each gets its own early stopping.
        user_callbacks = [
            copy.deepcopy(c) if lead.is_swept and isinstance(c, EARLY_STOPPING_CLASSES) else c
            for c in (options.user_callbacks if is_member else ())
        ]
        fit(group, [*options.callbacks, progress], loggers, user_callbacks, options.directory)

    @property
    def is_complete(self) -> bool:
        """Whether every member has its final metrics."""
        has_ended = all(member.status != "interrupted" for member in self.members)
        return has_ended and not self.cross_validation.pending

    @property
    def ranking(self) -> Ranking | None:
        return self._ranking if len(self.members) > 1 and self.is_complete else None

    @cached_property
    def _ranking(self) -> Ranking:
        return rank_trainings(self.members, self.swept)

    @property
    def best(self) -> Training:
        return ranking.best if (ranking := self.ranking) else self.trainings[0]

    @property
    def refitted(self) -> Training | None:
        """With refit=true, the best member's settings trained on all samples."""
        last = self.trainings[-1]
        return last if last.name == REFIT_NAME and last not in self.members else None

    @property
    def final(self) -> Training:
        """The training that predicts."""
        return self.refitted or self.best


def _create_refit(best: Training) -> Training:
    changes: dict[str, object] = {"split": "none", "cv": None, "patience": None}
    if best.best_updates is not None and (name := best.model.duration_setting):
        changes[name] = math.ceil(best.best_updates / best.updates_per_epoch)
    settings, dataset = best.settings.model_copy(update=changes), best.data.dataset
    split = Split(np.arange(len(dataset.y)), NO_SAMPLES, NO_SAMPLES)
    data = create_datamodule(settings, dataset, split, best.pretrained)
    return create_training(settings, data, best.pretrained, name=REFIT_NAME)
