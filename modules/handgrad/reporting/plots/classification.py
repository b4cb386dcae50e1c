"""Plots of a classifier's errors: the confusion matrix, and the ROC and precision-recall curves."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from sklearn import metrics

from handgrad.i18n import translate
from handgrad.reporting.canvas import COLOURS
from handgrad.reporting.plots.fit import compute_binary_scores, describe_part, truncate_label
from handgrad.training.record import Training

MAX_CURVE_SAMPLES = 10_000
UNIT_LIMITS = (-0.02, 1.02)


def confusion(axes: Axes, training: Training, part: str | None = None) -> None:
    """Draw the number of samples for each actual class and predicted class.

    Args:
        axes: Where to draw.
        training: A classifier.
        part: "train", "val" or "test". The default is the last of these that has samples.
    """
    part = part or training.data.held_out
    predictions, _ = training.predict_split(part)
    names = [truncate_label(label) for label in training.schema.classes]
    indices = range(len(names))
    counts = metrics.confusion_matrix(predictions.labels, predictions.values, labels=indices)
    axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        if count or len(names) < 5:
            color = "white" if count > counts.max() / 2 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=color)
    axes.set_xticks(indices, names, rotation=90 if len("".join(names)) > 45 else 0)
    axes.set_yticks(indices, names)
    axes.set(
        xlabel=translate("predicted"),
        ylabel=translate(
            "actual ({part}: {count:,})", part=describe_part(part), count=counts.sum()
        ),
    )


def roc_curve(axes: Axes, training: Training, part: str | None = None) -> None:
    """Draw the true positive rate against the false positive rate, over all thresholds.

    Two classes give one curve, for the positive class. More give one-vs-rest curves for the
    first ten.

    Args:
        axes: Where to draw.
        training: A classifier, with or without probabilities.
        part: "train", "val" or "test". The default is the last of these that has samples.
    """
    part = part or training.data.held_out
    for name, is_positive, scores, weights in _iterate_binary_problems(training, part):
        false_rate, true_rate, _ = metrics.roc_curve(is_positive, scores, sample_weight=weights)
        area = metrics.auc(false_rate, true_rate)
        label = translate("{name}: AUROC {area:.3f}", name=name, area=area)
        axes.plot(false_rate, true_rate, label=label)
    axes.plot([0, 1], [0, 1], ":", color="0.5", label=translate("random classifier"))
    axes.set(xlabel=translate("false positive rate"), ylabel=translate("true positive rate"))
    axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
    axes.legend(title=describe_part(part), loc="lower right")


def precision_recall_curve(axes: Axes, training: Training, part: str | None = None) -> None:
    """Draw precision against recall, over all thresholds, for the classes of `roc_curve`.

    Args:
        axes: Where to draw.
        training: A classifier, with or without probabilities.
        part: "train", "val" or "test". The default is the last of these that has samples.
    """
    part = part or training.data.held_out
    for name, is_positive, scores, weights in _iterate_binary_problems(training, part):
        precision, recall, _ = metrics.precision_recall_curve(
            is_positive, scores, sample_weight=weights
        )
        area = metrics.average_precision_score(is_positive, scores, sample_weight=weights)
        label = translate("{name}: average precision {area:.3f}", name=name, area=area)
        axes.plot(recall, precision, drawstyle="steps-post", label=label)
        if len(training.schema.classes) == 2:
            prevalence = float(np.average(is_positive, weights=weights))
            axes.axhline(prevalence, ls=":", color="0.5", label=translate("random classifier"))
    axes.set(xlabel=translate("recall"), ylabel=translate("precision"))
    axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
    if axes.lines:
        axes.legend(title=describe_part(part))


def _iterate_binary_problems(
    training: Training, part: str
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a class's name, and each sample's membership, score and weight.

    A class is skipped if `part` has no positive or no negative sample for it.
    """
    classes = training.schema.classes
    indices = getattr(training.data.split, part)
    labels = training.data.dataset.y[indices].astype(int)
    # Each class is subsampled separately, so that a rare class keeps all its samples. The
    # weights restore the class proportions.
    counts, limit = np.bincount(labels), math.ceil(MAX_CURVE_SAMPLES / len(classes))
    strata = [indices[labels == k][:: math.ceil(counts[k] / limit)] for k in np.unique(labels)]
    samples = training.data.dataset.take(np.concatenate(strata))
    y = samples.y.astype(int)
    weights = counts[y] / np.bincount(y)[y]

    if len(classes) == 2:
        positive = int(training.positive_index == 1)
        sign = 1 if positive else -1
        columns = {positive: sign * compute_binary_scores(training.scores(samples.x))}
    else:
        # Logits are comparable across samples only after the softmax.
        compute = training.probabilities if training.has_probabilities else training.scores
        columns = dict(enumerate(compute(samples.x).T[: len(COLOURS)]))
    for class_index, scores in columns.items():
        is_positive = y == class_index
        if 0 < is_positive.sum() < len(y):
            yield truncate_label(classes[class_index]), is_positive, scores, weights
