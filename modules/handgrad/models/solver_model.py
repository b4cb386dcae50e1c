"""The base class of models that a solver fits on all samples at once, without gradient descent."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from handgrad.config import Settings
from handgrad.data.datamodule import Samples
from handgrad.models.base import Batch, Model, find_top_class


class SolverStep(NamedTuple):
    """A point at which the model can be logged, saved or interrupted."""

    updates: int  # the solver's own step count, such as the number of trees
    progress: float  # from 0 to 1; 1 marks the last step
    scores: Mapping[str, Tensor] = {}  # `forward` of each monitored input, (m, outputs)
    costs: Mapping[str, Tensor] = {}  # needed only where `cost` does not follow from the scores
    metrics: Mapping[str, Tensor] = {}  # other scalars to log
    is_log_point: bool = True


class SolverModel(Model):
    """A subclass defines `forward`, `cost` and `solve`."""

    def __init__(self, outputs: int, classes: int, **options: Any) -> None:
        super().__init__(outputs, classes, **options)
        self.automatic_optimization = False

    @property
    def max_monitored_samples(self) -> int:
        """A larger split's curves use an evenly spaced subset."""
        return 5000

    def solve(
        self, x: Tensor, labels: Tensor, settings: Settings, monitored: Mapping[str, Samples]
    ) -> Iterator[SolverStep]:
        """Fit the model, continuing from its current state.

        Args:
            x: All training samples, (m, features).
            labels: Their class indices or target values, (m,).
            settings: The settings of the training.
            monitored: The splits that each step evaluates, by name.
        """
        raise NotImplementedError

    def reset(self) -> None:
        """Discard what `solve` has learned."""
        raise NotImplementedError

    def truncate(self, updates: int) -> None:
        """Return to the state after `updates` steps. Early stopping calls this."""
        raise NotImplementedError

    def get_extra_splits(self, x: Tensor, labels: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        """Return (scores, labels) of further evaluation sets that the training samples give."""
        return {}

    # A Trainer passes batches, and a solver needs all samples: collect them, then solve.

    def configure_optimizers(self) -> None:
        """There is no optimizer."""

    def on_train_epoch_start(self) -> None:
        self.batches: list[Batch] = []

    def training_step(self, batch: Batch, batch_index: int) -> None:
        self.batches.append(batch)
        if not (self.trainer.is_last_batch or batch_index + 1 == self.trainer.num_training_batches):
            return
        x, y = self.prepare_batch([torch.cat(column) for column in zip(*self.batches, strict=True)])
        self.batches.clear()
        self.reset()
        labels = find_top_class(y) if self.classes else y[:, 0]
        for _ in self.solve(x, labels, Settings(gradient="manual"), {}):
            pass
        self.log("train/loss", self.compute_cost(x, y)[1] + self.penalty())
        self.optimizers().step()  # type: ignore[union-attr]  # ModelCheckpoint needs global_step > 0
        self.trainer.should_stop = True  # another epoch would give the same model

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        if not self.trainer.sanity_checking:  # the model is not fitted yet
            super().validation_step(batch, batch_index)
