"""The batches of a multi-step training, without a DataLoader's cost for each batch."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from handgrad.data.datamodule import Samples, TabularDataModule
from handgrad.training.record import Training

MAX_GATHERED_SAMPLES = 2048  # gathered in one call, then split into batches
MAX_GATHERED_VALUES = 2_000_000


class Batches(LightningDataModule):
    """The order follows from (seed, epoch), so a resumed training repeats it.

    Tensors are (samples, columns). Where vectorized trainings differ in their samples, they are
    (members, samples, columns).
    """

    def __init__(self, trainings: Sequence[Training], device: torch.device) -> None:
        super().__init__()
        lead, self.device = trainings[0], device
        self.datamodules, self.to_targets = [t.data for t in trainings], lead.model.targets
        self.size, self.per_epoch = lead.batch_size, lead.updates_per_epoch
        self.sample_count = lead.data.training_sample_count
        seeds = [training.settings.seed for training in trainings]
        self.seeds = seeds if len(set(seeds)) > 1 else seeds[:1]
        values_per_sample = len(self.seeds) * (lead.data.feature_count + lead.model.outputs)
        gathered_count = min(MAX_GATHERED_SAMPLES, MAX_GATHERED_VALUES // values_per_sample)
        self.per_gather = max(1, gathered_count // self.size)
        self.is_lazy = lead.data.is_lazy and self.per_epoch > 1
        if not self.is_lazy:
            self.x, self.labels = self.stack_samples(TabularDataModule.get_training_samples)
        if self.per_epoch == 1:
            self.full_batch = self.x, self.convert_labels(self.x, self.labels)
        self._epoch, self._order = -1, torch.empty(0)
        self._block_key = -1, -1

    def train_dataloader(self) -> Any:
        """Each Trainer step receives this object, and takes as many batches as it needs."""
        return repeat(self)

    def iterate(self, start: int, stop: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield (x, y) for the updates start, start + 1, ..., stop − 1."""
        if self.per_epoch == 1:
            yield from repeat(self.full_batch, stop - start)
            return
        while start < stop:
            epoch, index = divmod(start, self.per_epoch)
            offset = index % self.per_gather
            batches = self.get_block(epoch, index - offset)[offset : offset + stop - start]
            yield from batches
            start += len(batches)

    def get_block(self, epoch: int, first: int) -> list[tuple[Tensor, Tensor]]:
        """Return an epoch's batches from index `first`. The last block is cached."""
        if (epoch, first) != self._block_key:
            rows = slice(first * self.size, (first + self.per_gather) * self.size)
            x, labels = self._gather(self.get_order(epoch)[:, rows])
            parts = (tensor.split(self.size, -2) for tensor in (x, self.convert_labels(x, labels)))
            self._block_key, self._block = (epoch, first), list(zip(*parts, strict=True))
        return self._block

    def get_order(self, epoch: int) -> Tensor:
        """(seeds, samples)"""
        if epoch != self._epoch:
            generators = (np.random.default_rng([seed, 4, epoch]) for seed in self.seeds)
            order = np.stack([generator.permutation(self.sample_count) for generator in generators])
            self._epoch, self._order = epoch, torch.from_numpy(order).to(self.device)
        return self._order

    def stack_samples(
        self, select: Callable[[TabularDataModule], Samples]
    ) -> tuple[Tensor, Tensor]:
        """Return x and labels on the device. Labels get a last axis, as x has."""
        selected = {data: select(data) for data in dict.fromkeys(self.datamodules)}
        pairs = [(x, y.reshape(len(y), -1)) for x, y in map(selected.__getitem__, self.datamodules)]
        x, labels = pairs[0] if len(selected) == 1 else map(torch.stack, zip(*pairs, strict=True))
        return x.to(self.device), labels.to(self.device)

    def convert_labels(self, x: Tensor, labels: Tensor) -> Tensor:
        """One-hot targets are made for a few batches at a time, since all of them can be large."""
        return self.to_targets(labels.flatten(0, -2)).unflatten(0, x.shape[:-1])

    def _gather(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        if self.is_lazy:
            return self.stack_samples(
                lambda data: data.get_training_samples(indices[0].numpy(force=True))
            )
        if len(indices) == 1:
            return self.x.index_select(-2, indices[0]), self.labels.index_select(-2, indices[0])
        key: Any = indices if self.x.dim() == 2 else (torch.arange(len(indices))[:, None], indices)
        return self.x[key], self.labels[key]
