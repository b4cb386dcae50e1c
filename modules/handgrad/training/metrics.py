"""The metrics of a model's final weights."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional import mean_squared_error, r2_score
from torchmetrics.functional.classification import multiclass_stat_scores

from handgrad.data.datamodule import TabularDataModule

CLASSIFICATION_METRICS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "auroc")
MAX_AUROC_SCORES = 200_000  # samples × classes; a larger split is sampled evenly


class Predictions(NamedTuple):
    """A model's output on some samples, with the labels in the target's own unit."""

    values: Tensor  # (m,): class indices, or numbers
    labels: Tensor  # (m,)
    class_scores: Tensor | None = None  # (sampled, classes): higher where a class is more likely
    score_labels: Tensor | None = None  # (sampled,)


def compute_metrics(
    predictions: Predictions, classes: int, positive: int | None
) -> dict[str, float]:
    """Precision, recall, F1 and AUROC describe class `positive`, or are averaged over classes."""
    if not classes:
        return _compute_regression_metrics(predictions.values.double(), predictions.labels.double())
    table = compute_class_metrics(predictions, classes)
    is_present = table["samples"] > 0
    # As in scikit-learn, the average covers the classes that occur or are predicted.
    selected = is_present | (table["predicted"] > 0) if positive is None else positive
    metrics = {
        "accuracy": float(table["correct"].sum() / table["samples"].sum()),
        "balanced_accuracy": float(table["recall"][is_present].mean()),
        **{name: float(table[name][selected].mean()) for name in ("precision", "recall", "f1")},
    }
    if predictions.class_scores is not None and predictions.score_labels is not None:
        metrics["auroc"] = _compute_mean_auroc(
            predictions.class_scores, predictions.score_labels, positive
        )
    return metrics


def compute_class_metrics(predictions: Predictions, classes: int) -> dict[str, Tensor]:
    """Return (classes,) counts, precision, recall and F1. An undefined ratio is 0."""
    # The ratios are taken here, because torchmetrics would take them in float32.
    counts = multiclass_stat_scores(
        predictions.values, predictions.labels.long(), classes, average=None, validate_args=False
    )
    correct, false_positives, _, _, samples = counts.double().T
    predicted = correct + false_positives
    return {
        "samples": samples,
        "predicted": predicted,
        "correct": correct,
        "precision": (correct / predicted).nan_to_num(),
        "recall": (correct / samples).nan_to_num(),
        "f1": (2 * correct / (predicted + samples)).nan_to_num(),
    }


def compute_baseline(data: TabularDataModule, positive: int | None) -> dict[str, float]:
    """Return the metrics of always predicting the training samples' majority class, or mean."""
    y = torch.tensor(data.dataset.y)
    known = y[data.split.train].flatten()
    constant = known.long().bincount().argmax() if data.class_count else known.mean()
    metrics: dict[str, float] = {}
    for part, indices in data.split.parts().items():
        labels = y[indices].flatten()
        values = compute_metrics(
            Predictions(constant.expand(len(labels)), labels), data.class_count, positive
        )
        metrics |= add_prefix(part, values | ({"auroc": 0.5} if data.class_count else {}))
    return metrics


def add_prefix(part: str, metrics: dict) -> dict:
    return {f"{part}/{name}": value for name, value in metrics.items()}


def is_higher_better(tag: str) -> bool:
    return not tag.endswith(("loss", "rmse", "distance"))


def _compute_regression_metrics(values: Tensor, labels: Tensor) -> dict[str, float]:
    rmse = float(mean_squared_error(values, labels, squared=False))
    mean, std = labels.mean(), labels.std(correction=0)
    if not std > 0:
        return {"rmse": rmse, "r2": math.nan}
    # torchmetrics subtracts sums of squares, which loses all precision on targets near 1e9.
    return {"rmse": rmse, "r2": float(r2_score((values - mean) / std, (labels - mean) / std))}


def compute_auroc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The fraction of (positive, negative) pairs that `scores`, (m,), orders correctly.

    A tie counts ½. torchmetrics builds the whole ROC curve, which for many classes takes longer
    than training.
    """
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    below = negatives.searchsorted(positives, "left")
    not_above = negatives.searchsorted(positives, "right")
    return float((below + not_above).mean()) / (2 * len(negatives))


def _compute_mean_auroc(class_scores: Tensor, labels: Tensor, positive: int | None) -> float:
    """One-vs-rest, over the classes that have both positive and negative samples."""
    scores, actual = class_scores.numpy(force=True), labels.long().numpy(force=True)
    present = np.unique(actual).tolist()
    selected = present if positive is None else {positive} & set(present)
    if len(present) < 2 or not selected:
        return math.nan
    return sum(compute_auroc(scores[:, k], actual == k) for k in selected) / len(selected)
