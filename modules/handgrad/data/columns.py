"""From a table to a `Dataset`: the target, the inputs, and how the samples must be split."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from handgrad.config import Settings
from handgrad.data import chronology, leakage
from handgrad.data.dataset import Column, Conventions, Dataset, Schema
from handgrad.data.grouping import Grouping, build_grouping, find_groupings, has_shared_trend
from handgrad.data.images.arrays import build_image_dataset
from handgrad.data.inputs import ExcludedColumn, Input, describe_sentinels, read_input
from handgrad.data.io.dates import Timestamps
from handgrad.data.io.frames import open_in_memory, to_array, to_matrix
from handgrad.data.io.options import ReadOptions
from handgrad.data.io.reading import open_table
from handgrad.data.io.table import Table, deduplicate_names
from handgrad.data.io.values import format_list, mask_sentinels
from handgrad.data.limits import MAX_COLUMNS
from handgrad.data.target import Target, Task, read_target
from handgrad.data.threads import MIN_COPIED_VALUES, count_threads, map_in_threads
from handgrad.errors import UsageError
from handgrad.i18n import translate


def build_dataset(
    source: Any, settings: Settings, task: Task, options: ReadOptions | None = None
) -> Dataset:
    """Read a table for training.

    Args:
        source: a path, a DataFrame or an (X, y) pair. It is never modified.
        settings: `target`, `drop`, `shuffle`, `group` and the file settings are used.
        task: whether the target must be numbers or classes, or "auto".
        options: replaces the file settings in `settings`.
    """
    options = options or ReadOptions.from_settings(settings)
    if isinstance(source, tuple | list) and len(source) == 2:
        if settings.target is not None:
            raise UsageError(
                "target={target} does not apply to (X, y): y is the target.", target=settings.target
            )
        return _read_pair(source[0], source[1], settings, task, options)
    if not isinstance(source, str | PathLike | pd.DataFrame):
        raise UsageError(
            "data is a {type}. Give a path, a DataFrame or an (X, y) pair.",
            type=type(source).__name__,
        )
    with open_table(source, options) as table:
        if table.arrays and settings.target in (None, "y"):
            x, y = table.arrays
            if y is None:
                raise UsageError("{name} has no array y to use as the target.", name=table.name)
            return replace(_read_pair(x, y, settings, task, options), name=table.name)
        return _read_table(table, settings, task)


def describe_missing_values(schema: Schema, x: np.ndarray) -> list[str]:
    """Return notes on how the missing values in `x`, (samples, columns), are encoded."""
    numeric: list[str] = []
    categorical: list[str] = []
    for index in np.flatnonzero(np.isnan(x.min(axis=0, initial=0))):  # min propagates NaN
        column, count = schema.columns[index], np.count_nonzero(np.isnan(x[:, index]))
        is_category = column.categories and schema.data_format > 1
        (categorical if is_category else numeric).append(f"{column.name} ({count:,})")
    notes = []
    if columns := format_list(numeric):
        notes.append(
            translate(
                "Missing values are imputed from the training set: {columns}.", columns=columns
            )
        )
    if columns := format_list(categorical):
        notes.append(
            translate("Missing values are a category of their own: {columns}.", columns=columns)
        )
    return notes


def _read_table(table: Table, settings: Settings, task: Task) -> Dataset:
    if len(table.columns) < 2:
        raise UsageError(
            "{name} has one column, and needs an input and a target. "
            "Separate the columns with commas, semicolons, tabs or spaces.",
            name=table.name,
        )
    name = table.columns[-1]
    if settings.target is not None:
        name = table.find_column(settings.target, "target")
    if name in _find_dropped(table, settings):
        raise UsageError(
            "{name} is the target, so it cannot be dropped. Name another in target=.", name=name
        )
    if name == _find_group_column(table, settings):
        raise UsageError("{name} is the target, so it cannot be the group.", name=name)
    cells = table.read([] if task == "regression" else [name])  # labels keep their spelling
    labels = cells.pop(name).rename(name if table.has_header else "y")
    header = tuple(str(labels.name) if column == name else column for column in table.columns)
    target = read_target(table.get_parser(labels), task)
    return _read_columns(table, cells, target, header, settings)


def _read_pair(x: Any, y: Any, settings: Settings, task: Task, options: ReadOptions) -> Dataset:
    array = None if isinstance(x, pd.DataFrame | pd.Series) else to_array(x)
    is_numeric = array is not None and array.dtype.kind in "biuf"
    y_table = open_in_memory(y, options)
    if len(y_table.columns) != 1:
        raise UsageError(
            "y has {count} columns. Give one number or label for each row; "
            "for one-hot rows, that is y.argmax(1).",
            count=len(y_table.columns),
        )
    labels = y_table.read([]).iloc[:, 0].rename(y_table.columns[0] if y_table.has_header else "y")
    if len(labels) != len(x):
        raise UsageError(
            "X has {x_count:,} rows and y has {y_count:,}. Give one y for each row of X.",
            x_count=len(x),
            y_count=len(labels),
        )
    y_table = replace(y_table, name="y")
    if array is not None and is_numeric and array.ndim >= 3 and options.extended_rules:
        if settings.drop:
            raise UsageError("drop= does not apply to an array of images.")
        target = read_target(y_table.get_parser(labels), task)
        return build_image_dataset(
            "array", array, target.y, target.name, target.classes, target.notes
        )

    table = open_in_memory(x if array is None else array, options)
    cells = table.read([])
    if labels.name in cells and cells[labels.name].equals(labels):
        raise UsageError(
            "X still holds the target, {name}. Give X.drop(columns={name!r}).", name=labels.name
        )
    header = tuple(deduplicate_names([*table.columns, labels.name]))
    target = read_target(y_table.get_parser(labels.rename(header[-1])), task)
    if array is not None and is_numeric and not _find_group_column(table, settings):
        dataset = _read_array(table, array, target, header, settings)
    else:
        dataset = _read_columns(table, cells, target, header, settings)
    conventions = dataset.schema.conventions.model_copy(update={"has_target_position": False})
    return replace(dataset, schema=dataset.schema.model_copy(update={"conventions": conventions}))


def _read_array(
    table: Table, array: np.ndarray, target: Target, header: tuple[str, ...], settings: Settings
) -> Dataset:
    """Use every column of a numeric array, without copying it if possible."""
    dropped = _find_dropped(table, settings)
    x = mask_sentinels(to_matrix(array).astype(np.float64, copy=False), settings.na_values)
    kept = [name for name in table.columns if name not in dropped]
    if dropped:
        x = x[:, [name not in dropped for name in table.columns]]
    if np.isinf(x).any():
        for _, cells in table.read([])[kept].items():
            replace(table, name="X").get_parser(cells).parse_numbers()  # raises with the row
    has_target = ~np.isnan(target.y)
    schema = Schema(
        columns=tuple(Column(name=name) for name in kept),
        target=target.name,
        classes=target.classes,
        header=header,
        image=array.shape[1:] if array.ndim == 3 and not dropped else None,
        conventions=Conventions(na_values=settings.na_values),
    )
    ignored = {name: translate("dropped") for name in table.columns if name in dropped}
    return _assemble(table, schema, x if has_target.all() else x[has_target], target, ignored)


def _read_columns(
    table: Table, cells: pd.DataFrame, target: Target, header: tuple[str, ...], settings: Settings
) -> Dataset:
    has_target = ~np.isnan(target.y)
    y = target.y[has_target]
    columns = {str(n): c if len(y) == len(c) else c[has_target] for n, c in cells.items()}
    ignored = dict.fromkeys(_find_dropped(table, settings), translate("dropped"))

    # A dropped date or identifier still decides the split.
    timestamps, order, groupings = {}, None, []
    if table.options.extended_rules:
        parsed = {name: chronology.read_timestamps(column) for name, column in columns.items()}
        timestamps = {name: dates for name, dates in parsed.items() if dates}
        order = chronology.find_time_order(columns, timestamps, table, y)
        others = {name: column for name, column in columns.items() if name not in timestamps}
        if (settings.group or "").casefold() != "none":
            times = order.times if order else None
            groupings = find_groupings(others, table, y, bool(target.classes), times)
        if name := _find_group_column(table, settings):
            groupings.insert(0, build_grouping(columns[name], table))
    for grouping in groupings:
        ignored.setdefault(grouping.column, translate("identifiers"))

    inputs: list[Input] = []
    for name in [name for name in columns if name not in ignored]:
        try:
            if name in timestamps:
                inputs += _read_calendar(name, timestamps[name], order, table)
            else:
                inputs.append(read_input(columns[name], table))
        except ExcludedColumn as reason:
            ignored[name] = str(reason)
    if table.options.extended_rules:
        ignored |= leakage.find_leaks(inputs, target, y, table)
        inputs = [feature for feature in inputs if feature.column.name not in ignored]
    has_trend = bool(order and groupings and has_shared_trend(y, groupings[0].groups, order.times))
    table.notes.extend(_describe_split(order, groupings, has_trend, settings))

    x = np.empty((len(y), len(inputs)), order="F")
    thread_count = count_threads(x.size, MIN_COPIED_VALUES)
    map_in_threads(lambda j: np.copyto(x[:, j], inputs[j].values), range(len(inputs)), thread_count)
    schema = Schema(
        columns=tuple(feature.column for feature in inputs),
        target=target.name,
        classes=target.classes,
        header=header,
        decimal=table.number_format.decimal,
        target_unit=target.unit,
        conventions=Conventions(
            encoding=table.encoding,
            sheet=table.sheet,
            header_rows=table.options.header,
            short_names=tuple(table.short_names.items()),
            na_values=table.options.na_values,
            has_thousands_separators=table.number_format.grouped_example is not None,
            starts_with_counter=bool(inputs) and leakage.is_pandas_index(x[:, 0]),
        ),
    )
    ignored = {name: ignored[name] for name in columns if name in ignored}
    return replace(
        _assemble(table, schema, x, target, ignored),
        groups=groupings[0].groups if groupings else None,
        group_column=groupings[0].column if groupings else None,
        times=order.times if order else None,
        has_shared_trend=has_trend,
    )


def _find_dropped(table: Table, settings: Settings) -> Collection[str]:
    return {table.find_column(value, "drop") for value in settings.drop}


def _find_group_column(table: Table, settings: Settings) -> str | None:
    if settings.group is None or settings.group.casefold() == "none":
        return None
    return table.find_column(settings.group, "group")


def _read_calendar(
    name: str, timestamps: Timestamps, order: chronology.TimeOrder | None, table: Table
) -> list[Input]:
    is_series = order is not None and order.column == name
    if not (inputs := chronology.build_calendar_inputs(name, timestamps, is_series)):
        raise ExcludedColumn(translate("dates"))
    parts = ", ".join(feature.column.name for feature in inputs)
    table.notes.append(translate("{name} becomes the inputs {parts}.", name=name, parts=parts))
    if timestamps.is_ambiguous:
        table.notes.append(
            translate(
                "The dates in {name} are ambiguous, and are read in the order {order}. "
                "To be sure, write them like 2031-01-31.",
                name=name,
                order="/".join(timestamps.date_order),
            )
        )
    return inputs


def _describe_split(
    order: chronology.TimeOrder | None,
    groupings: list[Grouping],
    has_trend: bool,
    settings: Settings,
) -> list[str]:
    notes = []
    if order and settings.shuffle:
        notes.append(
            translate(
                "The rows are in time order ({column}), and shuffle=true trains on the future, "
                "so the scores can be too high.",
                column=order.column,
            )
        )
    elif order and has_trend:
        notes.append(
            translate(
                "Split by time ({column}) and by group, because the groups share a trend. A "
                "sample is unused if its time and its group fall in different subsets. "
                "shuffle=true changes that.",
                column=order.column,
            )
        )
    elif order and groupings:
        notes.append(
            translate(
                "The rows are in time order ({column}), so the latest groups are the held-out "
                "ones. shuffle=true changes that.",
                column=order.column,
            )
        )
    elif order:
        notes.append(
            translate(
                "Split by time ({column}): held-out samples come after the training samples. "
                "shuffle=true changes that.",
                column=order.column,
            )
        )
    elif settings.shuffle is False:
        notes.append(translate("Split in row order: the last samples are held out."))
    if groupings:
        notes.append(
            translate(
                "Split by group ({column}): each of the {count:,} groups stays in one subset. "
                "group=none changes that.",
                column=groupings[0].column,
                count=groupings[0].count,
            )
        )
    return notes


def _assemble(
    table: Table, schema: Schema, x: np.ndarray, target: Target, ignored: dict[str, str]
) -> Dataset:
    if not schema.columns:
        raise UsageError(
            "{name} has no column left to learn from ({reasons}). "
            "Add one with numbers or categories.",
            name=table.name,
            reasons=format_list(f"{name}: {reason}" for name, reason in ignored.items()),
        )
    if sum(len(column.categories) or 1 for column in schema.columns) > MAX_COLUMNS:
        raise UsageError(
            "After one-hot encoding, {name} exceeds the limit of {limit:,} columns. "
            "Drop text columns, starting with drop={column}.",
            name=table.name,
            limit=MAX_COLUMNS,
            column=max(schema.columns, key=lambda column: len(column.categories)).source,
        )
    y = target.y[~np.isnan(target.y)]
    notes = [*table.notes, *target.notes]
    if count := len(target.y) - len(y):
        notes.append(
            translate("Dropped the rows without {name}: {count:,}.", name=target.name, count=count)
        )
    notes += describe_missing_values(schema, x)
    numeric = {c.name: x[:, i] for i, c in enumerate(schema.columns) if not c.categories}
    notes += describe_sentinels(numeric if schema.classes else numeric | {target.name: y})
    if sizes := [f"{c.name} ({len(c.categories)})" for c in schema.columns if c.categories]:
        notes.append(translate("One-hot encoded: {columns}.", columns=", ".join(sizes)))
    return Dataset(table.name, schema, x, y, ignored, tuple(notes))
