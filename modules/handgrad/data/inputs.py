"""One table column as a model input, or the reason why it cannot be one."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from handgrad.data import names
from handgrad.data.dataset import Column
from handgrad.data.io.dates import DATE, has_dates
from handgrad.data.io.table import Table
from handgrad.data.io.values import ColumnParser, format_list
from handgrad.data.limits import MAX_CATEGORIES
from handgrad.data.target import LOW_CARDINALITY
from handgrad.i18n import translate

SAMPLE_SIZE = 10_000  # of the checks that need not see every row
MIN_DISTINCT_VALUES = 5  # besides a sentinel


class ExcludedColumn(Exception):
    """A column that is not an input. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Input:
    column: Column
    values: np.ndarray  # (samples,): the number or the category index; NaN if missing


def read_input(cells: pd.Series, table: Table) -> Input:
    """Parse `cells` as numbers or categories, or raise ExcludedColumn."""
    if len(cells) > SAMPLE_SIZE:  # so that a million names are excluded without being parsed
        head = table.get_parser(cells.iloc[:SAMPLE_SIZE])
        if not head.is_numeric() and len(head.get_categories()) > MAX_CATEGORIES:
            _read_categories(head, table)
    parser = table.get_parser(cells)
    return _read_numbers(parser, table) if parser.is_numeric() else _read_categories(parser, table)


def subsample(values: np.ndarray) -> np.ndarray:
    """Return at most `SAMPLE_SIZE` evenly spaced rows of `values`."""
    return values[:: len(values) // SAMPLE_SIZE + 1]


def describe_sentinels(columns: dict[str, np.ndarray]) -> list[str]:
    """Return a note on the values in numeric `columns` that probably mean "missing"."""
    sentinels = {name: _find_sentinel(subsample(values)) for name, values in columns.items()}
    if not (found := {name: value for name, value in sentinels.items() if value is not None}):
        return []
    return [
        translate(
            "{values} is far from the other values of {columns}. If it marks missing values, add "
            "na_values={values}.",
            values=",".join(dict.fromkeys(f"{value:.15g}" for value in found.values())),
            columns=format_list(found),
        )
    ]


def _read_numbers(parser: ColumnParser, table: Table) -> Input:
    """Numbers are excluded as identifiers or dates only if the column's name says so too."""
    name, numbers = parser.name, parser.parse_numbers()
    present = numbers[~is_missing] if (is_missing := np.isnan(numbers)).any() else numbers
    if not len(present):
        raise ExcludedColumn(translate("empty"))
    if present.min() == present.max():
        raise ExcludedColumn(translate("constant"))
    words = names.split_words(name)
    if words[-1] in names.DATE_WORDS and present.min() > 20_000:  # 20240131, or serial days
        raise ExcludedColumn(translate("dates"))
    has_identifier_name = (
        names.has_id_word(name)
        or " ".join(words) in names.IDENTIFIER_NAMES
        or (name == table.columns[0] and names.is_unnamed(name))
        or (
            words[-1].endswith("id")
            and len(present) > LOW_CARDINALITY
            and (np.diff(present) == 1).all()
        )
    )
    if (
        has_identifier_name
        and (present % 1 == 0).all()
        and len(np.unique(present)) > 0.9 * len(present)
    ):
        raise ExcludedColumn(translate("identifiers"))
    is_fraction = bool(np.median(np.abs(subsample(present))) <= 1)
    return Input(Column(name=name, unit=parser.unit, is_fraction=is_fraction), numbers)


def _read_categories(parser: ColumnParser, table: Table) -> Input:
    categories = parser.get_categories()
    codes, _ = parser.encode(categories)
    count, present_count = len(categories), np.isfinite(codes).sum()
    has_missing_category = table.options.extended_rules and 2 < present_count < len(codes)
    if count + has_missing_category < 2:
        raise ExcludedColumn(translate("constant"))
    if has_dates(parser.cells, DATE):
        raise ExcludedColumn(translate("dates"))
    if count == present_count > 2 or count > max(LOW_CARDINALITY, present_count / 2):
        is_prose = sum(" " in text for text in categories) > count / 2
        raise ExcludedColumn(translate("free text") if is_prose else translate("identifiers"))
    if count > MAX_CATEGORIES:
        raise ExcludedColumn(translate("more than {limit} categories", limit=MAX_CATEGORIES))
    table.notes.extend(parser.describe_respellings(categories))
    return Input(Column(name=parser.name, categories=categories), codes)


def _find_sentinel(values: np.ndarray) -> float | None:
    """Return an extreme that is isolated from the other values, and repeats or is all nines."""
    distinct = np.unique(values)
    distinct = distinct[~np.isnan(distinct)]
    if len(distinct) <= MIN_DISTINCT_VALUES:
        return None
    for end, others in ((0, distinct[1:]), (-1, distinct[:-1])):
        value, gap = distinct[end], abs(distinct[end] - others[end])
        is_only_negative = value < 0 <= others[0] and value % 1 == 0
        is_isolated = gap > others[-1] - others[0] or (
            is_only_negative and gap > others[1] - others[0]
        )
        if value != 0 and is_isolated:
            is_nines = re.fullmatch(r"-?9{2,}(\.9+)?", f"{value:.15g}")
            if is_nines or np.count_nonzero(values == value) > 1:
                return float(value)
    return None
