"""The target column: numbers, or classes that keep their original labels."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from handgrad.data.dataset import Label, TargetKind, UnsupportedTargetError
from handgrad.data.io.dates import DATE, has_dates
from handgrad.data.io.values import ColumnParser, format_list
from handgrad.data.limits import MAX_CLASSES
from handgrad.errors import UsageError
from handgrad.i18n import translate

Task = Literal["regression", "classification", "auto"]
LOW_CARDINALITY = 20  # up to this many distinct values can be classes in a table of any size


@dataclass(frozen=True)
class Target:
    name: str
    y: np.ndarray  # (rows,): the number or the class index; NaN if missing
    classes: tuple[Label, ...]
    unit: str
    notes: list[str]


def read_target(parser: ColumnParser, task: Task) -> Target:
    """Parse the target column, and raise UnsupportedTargetError if it does not suit `task`."""
    name, is_numeric = parser.name, parser.is_numeric()
    y, classes = _read_numeric_target(parser, task) if is_numeric else _read_text_target(parser)
    notes = [] if is_numeric else parser.describe_respellings(list(map(str, classes)))
    if task == "regression" and classes:
        kind: TargetKind = "two classes" if len(classes) == 2 else "many classes"
        message = translate(
            "The target {name} holds {labels}, not numbers.", name=name, labels=format_list(classes)
        )
        raise UnsupportedTargetError(message, kind)
    if task == "auto":
        if not is_numeric:
            note = translate("The target {name} is text, so it is read as classes.", name=name)
        elif classes:
            note = translate(
                "The target {name} is read as classes; task=regression changes that.", name=name
            )
        else:
            note = translate(
                "The target {name} is read as numbers; task=classification changes that.", name=name
            )
        notes.append(note)
    return Target(name, y, classes, parser.unit, notes)


def is_sorted_by_class(y: np.ndarray) -> bool:
    """Return whether the values of `y` repeat, and each is one run of consecutive rows."""
    run_count = np.count_nonzero(np.diff(y)) + 1
    return bool(run_count <= min(MAX_CLASSES, len(y) / 4) and run_count == len(np.unique(y)))


def _read_numeric_target(parser: ColumnParser, task: Task) -> tuple[np.ndarray, tuple[Label, ...]]:
    y = parser.parse_numbers()
    is_present = ~np.isnan(y)
    if task == "regression" and is_present.any() and np.nanmin(y) < np.nanmax(y):
        return y, ()
    first_values = pd.Series(y).drop_duplicates().dropna().sort_values()
    distinct, first_rows = first_values.to_numpy(), first_values.index
    count, row_count = len(distinct), is_present.sum()
    _check_variation(parser.name, [f"{number:g}" for number in distinct[:2]])
    is_integer = bool((distinct % 1 == 0).all())
    has_few_values = count == 2 or (is_integer and count <= min(LOW_CARDINALITY, row_count / 2))
    if task == "auto" and not has_few_values:
        return y, ()
    # Class numbers are nearly consecutive, like 1 to K; prices are not.
    is_dense = np.ptp(distinct) < 1.25 * count and count <= max(LOW_CARDINALITY, row_count / 3)
    if not (has_few_values or (is_integer and is_dense)) or count > MAX_CLASSES:
        message = translate(
            "The target {name} holds {count:,} different numbers, from {low:,.10g} to "
            "{high:,.10g}, not classes.",
            name=parser.name,
            count=count,
            low=distinct[0],
            high=distinct[-1],
        )
        raise UnsupportedTargetError(message, "numbers")
    texts = [str(cell).strip() for cell in parser.cells.iloc[first_rows]]
    labels: list[Label]
    if parser.unit or any(re.match(r"0\d", text) for text in texts):  # 2등급, 01
        labels = list(texts)
    elif is_integer and not any("." in text for text in texts):
        labels = [int(number) for number in distinct]
    else:
        labels = distinct.tolist()
    return np.where(is_present, np.searchsorted(distinct, y), np.nan), tuple(labels)


def _read_text_target(parser: ColumnParser) -> tuple[np.ndarray, tuple[Label, ...]]:
    labels = parser.get_categories()
    if has_dates(parser.cells, DATE):
        raise UsageError(
            "The target {name} holds dates. Name a column of numbers or classes in target=.",
            name=parser.name,
        )
    _check_variation(parser.name, list(labels))
    y, _ = parser.encode(labels)
    limit = min(MAX_CLASSES, max(LOW_CARDINALITY, int(np.isfinite(y).sum()) // 2))
    if len(labels) > limit:
        raise UsageError(
            "The target {name} has {count:,} different values, such as {example!r}: too many for "
            "classes (the limit here is {limit:,}). Name another column with target=.",
            name=parser.name,
            count=len(labels),
            example=labels[0][:40],
            limit=limit,
        )
    return y, (False, True) if labels == ("False", "True") else labels


def _check_variation(name: str, distinct: list[str]) -> None:
    if not distinct:
        raise UsageError("The target {name} is empty. Name another column with target=.", name=name)
    if len(distinct) == 1:
        raise UsageError(
            "The target {name} is {value} in every row, so there is nothing to learn. "
            "Add rows with another value, or name another column with target=.",
            name=name,
            value=distinct[0],
        )
