"""Permutation importance: how much a held-out score falls when one table column is shuffled."""

from dataclasses import dataclass

import numpy as np

from handgrad.reporting.plots.fit import compute_binary_scores
from handgrad.training.metrics import compute_auroc
from handgrad.training.record import Training

MAX_COLUMNS = 500
MIN_SAMPLES, MAX_SAMPLES = 50, 2000
MAX_REPEATS = 10
MAX_PREDICTIONS = 50_000  # samples × columns
REPEATED_PREDICTIONS = 5000  # a smaller samples × columns is repeated up to this total
MAX_FORWARD_VALUES = 50_000_000  # inputs and activations, over all predictions
MAX_BATCH_VALUES = 1_000_000


@dataclass(frozen=True)
class Importances:
    metric: str  # such as val/auroc or test/r2
    sample_count: int
    decreases: dict[str, float]  # source column → the metric's mean decrease, largest first


def compute_importances(training: Training) -> Importances | None:
    """Return the importances on the validation samples, or else on the test samples.

    A source column is permuted before preprocessing, so its one-hot and calendar features move
    together. The result is None without a trained model, a table or held-out samples.
    """
    schema, dataset, split = training.schema, training.data.dataset, training.data.split
    part = "val" if len(split.val) or not training.scores_test else "test"
    indices = getattr(split, part)
    is_table = not schema.image and not training.model.is_generative
    if training.status in ("interrupted", "diverged") or not is_table or len(indices) < 2:
        return None
    sources: dict[str, list[int]] = {}
    for index, column in enumerate(schema.columns):
        sources.setdefault(column.source, []).append(index)
    if len(sources) > MAX_COLUMNS:
        return None

    values_per_sample = training.preprocessor.width + training.activation_count
    prediction_limit = min(MAX_PREDICTIONS, MAX_FORWARD_VALUES // values_per_sample)
    count = min(len(indices), MAX_SAMPLES, max(MIN_SAMPLES, prediction_limit // len(sources)))
    repeats = min(REPEATED_PREDICTIONS, prediction_limit) // (count * len(sources))
    repeats = min(max(repeats, 1), MAX_REPEATS)
    generator = np.random.default_rng(training.settings.seed)
    indices = generator.choice(indices, count, replace=False)
    x, y = dataset.x[indices], dataset.y[indices]
    if y.min() == y.max():
        return None

    # The first variant permutes nothing. One forward pass takes several variants.
    variants = [[], *(columns for columns in sources.values() for _ in range(repeats))]
    batch_size, predictions = max(1, MAX_BATCH_VALUES // x.size), []
    for start in range(0, len(variants), batch_size):
        batch = variants[start : start + batch_size]
        permuted = np.tile(x, (len(batch), 1, 1))  # (variants, samples, columns)
        for samples, columns in zip(permuted, batch, strict=True):
            samples[:, columns] = x[:, columns][generator.permutation(count)]
        # Two classes are compared by score: with a rare class, the labels may never change.
        if len(schema.classes) == 2:
            outputs = compute_binary_scores(training.scores(permuted))
        else:
            outputs = training.predict(permuted)
        predictions.append(outputs.reshape(len(batch), count))

    name, compute_metric = METRICS[schema.kind]
    scores = compute_metric(np.concatenate(predictions), y)
    decreases = (scores[0] - scores[1:]).reshape(len(sources), repeats).mean(axis=1)
    ranked = sorted(zip(sources, decreases.tolist(), strict=True), key=lambda item: -item[1])
    return Importances(f"{part}/{name}", count, dict(ranked))


# Each metric takes (variants, samples) outputs and (samples,) targets, and returns (variants,).
# One torchmetrics call for each variant would take longer than training a small model.


def _compute_aurocs(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.array([compute_auroc(variant, y == 1) for variant in scores])


def _compute_balanced_accuracy(predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(y, return_inverse=True, return_counts=True)
    return ((predictions == y) / counts[inverse]).sum(axis=1) / len(counts)


def _compute_r2(predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    return 1 - np.square(predictions - y).mean(axis=1) / y.var()


METRICS = {
    "two classes": ("auroc", _compute_aurocs),
    "many classes": ("balanced_accuracy", _compute_balanced_accuracy),
    "numbers": ("r2", _compute_r2),
}
