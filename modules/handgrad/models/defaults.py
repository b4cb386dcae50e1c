"""How each kind of model derives the settings that nobody chose, so that training converges.

A model class names its rules in `defaults`.
"""

import math
from typing import Any

import numpy as np

from handgrad.config import Settings, parse_sizes
from handgrad.data.datamodule import TabularDataModule
from handgrad.data.dataset import Dataset
from handgrad.data.preprocessing import MAX_PCA_FEATURES

MAX_FULL_BATCH_VALUES = 500_000  # 1,000 passes over this many take about a second
HALVING_COUNT = 8  # a decaying learning rate ends at 1/256 of its initial value
MAX_CONDITION_NUMBER = 100  # λmax/λmin; gradient descent needs about 20 times as many updates
MIN_TALL_SAMPLES = 500_000  # four epochs then have 1,000 batches of 2,048
MIN_SAMPLES_PER_WEIGHT = 20  # with fewer, the unpenalized optimum of a classifier overfits


class Defaults:
    """The rules for one training: `settings` is what is chosen so far, `data` is preprocessed."""

    def __init__(self, settings: Settings, data: TabularDataModule) -> None:
        self.settings, self.data = settings, data

    @classmethod
    def derive_from_dataset(cls, settings: Settings, dataset: Dataset) -> Settings:
        """Fill in the settings that preprocessing depends on."""
        return settings

    @classmethod
    def get_preprocessing_settings(cls, settings: Settings) -> Settings:
        return settings

    def needs_whitening(self) -> bool:
        """Return whether to preprocess again with scale=whiten. Asked only if scale is free."""
        return False

    def derive(self) -> Settings:
        """Fill in the remaining settings."""
        return self.settings


class DescentDefaults(Defaults):
    """A learning rate or an optimizer that the user chose gets no momentum, decay or penalty."""

    second_derivative = 1.0  # an upper bound on ∂²cost/∂z² for one sample

    @classmethod
    def derive_from_dataset(cls, settings: Settings, dataset: Dataset) -> Settings:
        return settings.with_defaults(loss="cross_entropy" if dataset.schema.classes else "mse")

    def derive(self) -> Settings:
        if self.prefers_mini_batches():
            self.settings = self.settings.with_defaults(batch=self.derive_batch_size())
        epochs = self.derive_epochs()
        # A schedule stretches with a longer run, or the added epochs would have no learning rate.
        horizon = max(epochs, self.settings.epochs if self.settings.has_value("epochs") else 0)
        if not self.settings.has_value("lr") and not self.settings.has_value("optimizer"):
            self.settings = self.settings.with_defaults(**self.derive_optimizer(horizon))
        if not self.settings.has_value("lr"):
            lr = 0.01 / self.depth if self.settings.optimizer == "adam" else self.derive_lr()
            self.settings = self.settings.with_defaults(lr=round_to_two_digits(lr))
        return self.settings.with_defaults(epochs=epochs, halflife=horizon / 4)

    @property
    def depth(self) -> int:
        """Adam's steps are about lr long in every layer, and their effects on the output add."""
        return 1

    @property
    def batch_size(self) -> int:
        return self.data.get_batch_size(self.settings.batch)

    @property
    def has_mini_batches(self) -> bool:
        return self.batch_size < self.data.training_sample_count

    @property
    def is_large(self) -> bool:
        values_per_sample = max(self.data.feature_count, 8 * self.data.class_count)
        return self.data.training_sample_count * values_per_sample > MAX_FULL_BATCH_VALUES

    def prefers_mini_batches(self) -> bool:
        return self.is_large

    def derive_batch_size(self) -> int:
        count = self.data.training_sample_count
        return 64 if count < 10_000 else 256 if count < 200_000 else 1024

    def derive_update_count(self) -> float:
        return 2000 if self.has_mini_batches else 1000

    def derive_epochs(self) -> int:
        updates_per_epoch = math.ceil(self.data.training_sample_count / self.batch_size)
        return max(4, math.ceil(self.derive_update_count() / updates_per_epoch))

    def derive_optimizer(self, epochs: int) -> dict[str, Any]:
        """Return what plain gradient descent needs to converge within `epochs`."""
        return {"optimizer": "momentum"} | (derive_decay(epochs) if self.has_mini_batches else {})

    def derive_lr(self) -> float:
        """1/λmax of the Hessian. A mini-batch can have a larger curvature than the dataset."""
        extra = self.get_sample_norm() / self.batch_size if self.has_mini_batches else 0
        return 1 / self.compute_curvature(self.data.spectrum.largest + extra)

    def get_sample_norm(self) -> float:
        return self.data.spectrum.mean_squared_norm

    def compute_curvature(self, eigenvalue: float) -> float:
        """Convert an eigenvalue of XᵀX/m to (a bound on) the Hessian's."""
        return self.second_derivative * eigenvalue + self.settings.l2

    def is_ill_conditioned(self, limit: float = MAX_CONDITION_NUMBER) -> bool:
        if self.data.feature_count > MAX_PCA_FEATURES or self.data.is_lazy:
            return False  # whitening is not affordable
        return self.data.spectrum.largest / self.data.spectrum.smallest > limit


class UnknownCostDefaults(DescentDefaults):
    """For a user's direct subclass of `GradientModel`. It assumes the curvature of the MSE."""

    second_derivative = 2.0


class LeastSquaresDefaults(DescentDefaults):
    """Whitening leaves the optimum unchanged, and lets full batches reach it in a few updates."""

    def __init__(self, settings: Settings, data: TabularDataModule) -> None:
        super().__init__(settings, data)
        self.second_derivative = 2.0 if settings.loss == "mse" else 1.0

    def needs_whitening(self) -> bool:
        return self.is_ill_conditioned(2 if self.is_large else MAX_CONDITION_NUMBER)

    def prefers_mini_batches(self) -> bool:
        return self.data.is_lazy

    def derive_update_count(self) -> float:
        if self.has_mini_batches:
            return super().derive_update_count()
        # The slowest direction shrinks by 1 − λmin/λmax in each update, so by e⁻²⁰ in total.
        largest, smallest = map(self.compute_curvature, self.data.spectrum[:2])
        return min(20 * largest / smallest, 20_000)

    def derive_optimizer(self, epochs: int) -> dict[str, Any]:
        if self.data.is_lazy:  # rare one-hot features get too small a gradient for plain descent
            return {"optimizer": "adam", "lr": self.derive_adam_lr()} | derive_decay(epochs)
        return derive_decay(epochs) if self.has_mini_batches else {}

    def derive_adam_lr(self) -> float:
        return round_to_two_digits(0.01 * float(self.data.dataset.y[self.data.split.train].std()))

    def get_sample_norm(self) -> float:
        return self.data.spectrum.max_squared_norm  # one unstable batch is enough to diverge


class LogisticDefaults(DescentDefaults):
    second_derivative = 1 / 4

    @property
    def has_few_samples(self) -> bool:
        weight_count = self.data.feature_count * (self.data.class_count - 1)
        return self.data.training_sample_count < MIN_SAMPLES_PER_WEIGHT * weight_count

    @property
    def needs_penalty(self) -> bool:
        """A rare category has few samples for its weight, however many the dataset has."""
        return self.has_few_samples or any(c.categories for c in self.data.dataset.schema.columns)

    def needs_whitening(self) -> bool:
        """Whitening reaches the unpenalized optimum, which is safe only with many samples."""
        is_tall = self.data.training_sample_count >= 100 * self.data.feature_count
        return is_tall and not self.needs_penalty and self.is_ill_conditioned()

    @property
    def converges_quickly(self) -> bool:
        """With few samples for each weight, a few passes reach the penalized optimum."""
        is_derived = not (self.settings.has_value("lr") or self.settings.has_value("optimizer"))
        return (
            is_derived and self.is_large and self.has_few_samples and self.settings.batch != "full"
        )

    @property
    def is_noise_limited(self) -> bool:
        """On a tall, well-conditioned table, gradient noise is what limits the loss."""
        is_tall = self.data.training_sample_count >= MIN_TALL_SAMPLES
        is_dense_binary = self.data.class_count == 2 and not (
            self.needs_penalty or self.data.is_lazy
        )
        return is_tall and is_dense_binary and not self.is_ill_conditioned(10)

    def derive_batch_size(self) -> int:
        if self.is_noise_limited:
            return 2048
        return max(super().derive_batch_size(), 256 if self.has_few_samples else 1)

    def derive_update_count(self) -> float:
        if self.converges_quickly:
            return 300
        return 1000 if self.is_noise_limited else super().derive_update_count()

    def derive_optimizer(self, epochs: int) -> dict[str, Any]:
        defaults = super().derive_optimizer(epochs)
        if self.needs_penalty:  # scikit-learn's C = 1
            defaults["l2"] = round_to_two_digits(min(1 / self.data.training_sample_count, 0.01))
        return defaults | ({"halflife": epochs / 4} if self.converges_quickly else {})


class SoftmaxDefaults(LogisticDefaults):
    second_derivative = 1 / 2


class PerceptronDefaults(DescentDefaults):
    def prefers_mini_batches(self) -> bool:
        return self.data.is_lazy  # its learning rate must decay update by update

    def derive_optimizer(self, epochs: int) -> dict[str, Any]:
        halflife = min(self.estimate_updates_to_collapse() / 3, epochs / HALVING_COUNT)
        halflife = round_to_two_digits(halflife)
        epochs = max(8, math.ceil(HALVING_COUNT * halflife))
        return {"schedule": "exponential", "halflife": halflife, "epochs": epochs}

    def estimate_updates_to_collapse(self) -> float:
        """Where classes overlap, the cost is lowest at W = 0, which predicts nothing.

        In units of lr, the first update gives W the norm ‖mean(y·x)‖, and each later one reduces
        it by the cost of W's direction. The learning rate must decay before the norm reaches 0.
        """
        if self.data.is_lazy:
            return math.inf
        x, labels = (tensor.double().numpy() for tensor in self.data.rows("train", 10_000))
        x, y = np.c_[x, np.full(len(x), self.settings.bias)], 2 * labels - 1
        direction = np.zeros(x.shape[1])
        for _ in range(5):  # least squares on the samples near the boundary, repeated
            if (is_near := y * (x @ direction) < 1).any():
                direction = np.linalg.lstsq(x[is_near], y[is_near])[0]
        cost = np.maximum(0, -y * (x @ direction)).mean()
        norms = np.linalg.norm(y @ x / len(y)) * np.linalg.norm(direction)
        return max(1, norms / cost) if cost else math.inf


class NetworkDefaults(DescentDefaults):
    @classmethod
    def derive_from_dataset(cls, settings: Settings, dataset: Dataset) -> Settings:
        init = "xavier" if settings.activation in ("sigmoid", "tanh", "identity") else "he"
        hidden = str(min(max(64, 3 * len(dataset.schema.classes)), 256))
        return (
            super().derive_from_dataset(settings, dataset).with_defaults(init=init, hidden=hidden)
        )

    @property
    def depth(self) -> int:
        return len(parse_sizes(self.settings.hidden))

    def prefers_mini_batches(self) -> bool:
        return True

    def derive_update_count(self) -> float:
        """A batch holds fewer samples of each class when there are many classes."""
        return super().derive_update_count() * min(max(1, self.data.class_count / 10), 3)

    def derive_optimizer(self, epochs: int) -> dict[str, Any]:
        # One hidden layer gets scikit-learn's C = 1, and more layers overfit more. Above 0.01,
        # the penalty would outweigh the cost of a tiny dataset such as XOR.
        l2 = round_to_two_digits(min(self.depth / self.data.training_sample_count, 0.01))
        return super().derive_optimizer(epochs) | {"optimizer": "adam", "l2": l2}

    def derive_lr(self) -> float:
        return min(super().derive_lr(), 0.1) / (10 if self.settings.optimizer == "momentum" else 1)


def derive_decay(epochs: int) -> dict[str, Any]:
    """Gradient noise keeps the weights away from the optimum until the learning rate decays."""
    return {"schedule": "exponential", "halflife": epochs / HALVING_COUNT}


def round_to_two_digits(number: float) -> float:
    return float(f"{number:.2g}")
