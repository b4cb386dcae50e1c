"""From a dataset's columns to a model's features, with statistics from the training samples only.

The steps, in order: impute → one-hot encode → polynomial features → scale → PCA or whitening.
scikit-learn fits the last three. A `Preprocessor` keeps only arrays, which a checkpoint can hold.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import sklearn
import torch
from numpy.typing import DTypeLike
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler

from handgrad.config import Settings
from handgrad.data.dataset import Schema
from handgrad.data.limits import MAX_CELLS, MAX_COLUMNS
from handgrad.data.threads import MIN_COPIED_VALUES, count_threads, map_in_threads
from handgrad.errors import UsageError

MAX_PCA_FEATURES = 5_000
NEGLIGIBLE_VARIANCE = 1e-13  # relative to the largest variance; anything below is rounding error
MISSING_CATEGORY = -1
CHUNK_CELLS = 250_000  # 2 MB of float64 stays in the CPU cache
MIN_CHUNK_SAMPLES = 256
MAX_DENSE_CELLS = 2_000_000  # the largest copy of the training samples that `fit` makes
FORMAT_1_KEYS = {"seen": "categories", "spread": "scale", "target_spread": "target_scale"}


@dataclass(eq=False)
class Preprocessor:
    """Computes features = ((expand(x) − center) / scale) @ rotation."""

    schema: Schema
    degree: int
    fills: np.ndarray  # (columns,): the value that replaces NaN
    categories: dict[int, list[int]]  # column index → category indices in the training samples
    center: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (expanded features,)
    scale: np.ndarray = field(default_factory=lambda: np.ones(0))  # (expanded features,)
    rotation: np.ndarray | None = None  # (expanded features, components)
    target_center: float = 0.0
    target_scale: float = 1.0

    @classmethod
    def fit(cls, schema: Schema, x: np.ndarray, indices: np.ndarray, settings: Settings) -> Self:
        """Fit every step on `x[indices]`.

        Args:
            schema: describes the columns of `x`.
            x: (samples, columns): numbers and category indices, with NaN for a missing value.
            indices: (training samples,): rows of `x`. No other row is read.
            settings: supplies `degree`, `scale`, `pca` and `bias`.
        """
        indices = np.sort(indices)
        fills = _compute_medians(x, indices)
        categories: dict[int, list[int]] = {}
        frequencies: list[float] = []
        for j in (j for j, column in enumerate(schema.columns) if column.categories):
            fills[j] = MISSING_CATEGORY
            codes = np.nan_to_num(x[indices, j], nan=MISSING_CATEGORY).astype(int)
            present, counts = np.unique(codes, return_counts=True)
            categories[j] = present.tolist()
            frequencies.extend(counts / len(indices))
        self = cls(schema, settings.degree, fills, categories)
        feature_count = self._count_features(len(indices), settings)
        self.center, self.scale = np.zeros(feature_count), np.ones(feature_count)
        # scikit-learn's validation costs more than fitting a small table.
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            if settings.scale != "none":
                self._fit_scaling(x, indices, settings, frequencies)
            if settings.pca or settings.scale == "whiten":
                self._fit_rotation(x, indices, settings)
        return self

    def for_target(
        self, schema: Schema, y: np.ndarray, settings: Settings, standardize: bool
    ) -> Self:
        """Return a copy with the same features, for the training targets `y`, (samples,)."""
        center, scale = 0.0, 1.0
        if standardize and not schema.classes:
            # A network's initial outputs are near ±1, many updates away from a target in millions.
            center, scale = float(y.mean()) if settings.bias else 0.0, float(y.std()) or 1.0
        return replace(self, schema=schema, target_center=center, target_scale=scale)

    def transform(
        self, x: np.ndarray, indices: np.ndarray | None = None, *, dtype: DTypeLike = np.float64
    ) -> np.ndarray:
        """Return the features, (samples, width), of `x`, (samples, columns), or of `x[indices]`."""
        indices = np.arange(len(x)) if indices is None else np.asarray(indices)
        features = np.empty((len(indices), self.width), dtype)

        def transform_chunk(rows: slice) -> None:
            chunk = self._impute(x, indices[rows])
            if self.rotation is None:
                self._apply_scaling(chunk, out=features[rows])
            else:
                features[rows] = self._apply_scaling(chunk) @ self.rotation

        thread_count = count_threads(features.size, MIN_COPIED_VALUES)
        map_in_threads(transform_chunk, _split_rows(len(indices), len(self.center)), thread_count)
        return features

    @property
    def width(self) -> int:
        """The number of features that `transform` returns."""
        return len(self.center) if self.rotation is None else self.rotation.shape[1]

    @property
    def names(self) -> list[str]:
        """The names of the expanded features, before any rotation."""
        names = []
        for j, column in enumerate(self.schema.columns):
            if j not in self.categories:
                names.append(column.name)
                continue
            labels = dict(enumerate(column.categories))
            names += [f"{column.name}={labels.get(k, '(missing)')}" for k in self.categories[j]]
        return names if self.degree == 1 else list(self._polynomial.get_feature_names_out(names))

    @property
    def input_names(self) -> list[str]:
        """The names of the features that `transform` returns."""
        return self.names if self.rotation is None else [f"PC{i + 1}" for i in range(self.width)]

    def to_original_units(self, W: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the same linear model, W (width, outputs) and b (outputs,), on unscaled features.

        ((x − c)/s)·W + b = x·(W/s) + b − c·(W/s)
        """
        W = (W if self.rotation is None else self.rotation @ W) / self.scale[:, None]
        return W, b - self.center @ W

    def state_dict(self) -> dict[str, Any]:
        """Return plain values and tensors, which `torch.load(weights_only=True)` accepts."""
        state = {item.name: getattr(self, item.name) for item in fields(self)}
        state = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in state.items()}
        schema = self.schema.model_dump()
        if self.schema.image:  # there are thousands of pixel columns, and each has only a name
            schema["columns"] = [{"name": column.name} for column in self.schema.columns]
        return state | {"schema": schema}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        """Restore the result of `state_dict`, of this or any earlier format."""
        values: dict[str, Any] = {
            FORMAT_1_KEYS.get(key, key): value.numpy() if torch.is_tensor(value) else value
            for key, value in state.items()
        }
        values["schema"] = Schema.from_state_dict(state["schema"])
        return cls(**values)

    @cached_property
    def _is_numeric(self) -> np.ndarray:
        """(columns,): False for a categorical column."""
        mask = np.ones(len(self.fills), bool)
        mask[list(self.categories)] = False
        return mask

    @cached_property
    def _is_one_hot(self) -> np.ndarray:
        """(encoded features,): True for the indicator of a category."""
        widths = np.ones(len(self.fills), int)
        widths[list(self.categories)] = [len(codes) for codes in self.categories.values()]
        return np.repeat(~self._is_numeric, widths)

    @cached_property
    def _feature_indices(self) -> np.ndarray:
        """(categorical columns, codes + 2): each code's encoded feature, or −1 if it has none.

        The last entry is for MISSING_CATEGORY, and the one before it for any larger code.
        """
        code_count = 1 + max(max(codes) for codes in self.categories.values())
        table = np.full((len(self.categories), code_count + 2), -1)
        features = iter(np.flatnonzero(self._is_one_hot))
        for row, (j, codes) in zip(table, self.categories.items(), strict=True):
            row[codes] = list(islice(features, len(codes)))
            if self.fills[j] != MISSING_CATEGORY:  # format 1 imputes the most frequent category
                row[row < 0] = row[int(self.fills[j])]
        return table

    @cached_property
    def _polynomial(self) -> PolynomialFeatures:
        polynomial = PolynomialFeatures(self.degree, include_bias=False)
        return polynomial.fit(np.zeros((1, len(self._is_one_hot))))

    def _iterate_chunks(
        self, x: np.ndarray, indices: np.ndarray, width: int
    ) -> Iterator[np.ndarray]:
        return (self._impute(x, indices[rows]) for rows in _split_rows(len(indices), width))

    def _impute(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return a copy of x[indices], with `fills` in place of NaN."""
        chunk = _take_rows(x, indices)
        if chunk.dtype.kind == "f" and (is_missing := np.isnan(chunk)).any():
            return np.where(is_missing, self.fills, chunk)
        return chunk

    def _find_one_hot_indices(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (sample, feature) indices of the ones. An unseen category has none."""
        table = self._feature_indices
        codes = x[:, ~self._is_numeric].astype(int).clip(max=table.shape[1] - 2)
        features = table[np.arange(len(table)), codes]
        return np.nonzero(features >= 0)[0], features[features >= 0]

    def _expand_features(self, x: np.ndarray) -> np.ndarray:
        """One-hot encode imputed samples and add polynomial features, in the data's units."""
        encoded = x
        if self.categories:
            encoded = np.zeros((len(x), len(self._is_one_hot)))
            encoded[:, ~self._is_one_hot] = x[:, self._is_numeric]
            encoded[self._find_one_hot_indices(x)] = 1
        return encoded if self.degree == 1 else self._polynomial.transform(encoded.astype(float))

    def _apply_scaling(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return (expand(x) − center) / scale for imputed samples, in `out` if it is given."""
        center, scale = self.center, self.scale
        out = np.empty((len(x), len(center))) if out is None else out
        if not self.categories or self.degree > 1:
            return np.divide(self._expand_features(x) - center, scale, out=out)
        # Most one-hot features are 0, so write the scaled 0 everywhere and then the other values.
        out[:] = (0 - center) / scale
        numeric = ~self._is_one_hot
        out[:, numeric] = (x[:, self._is_numeric] - center[numeric]) / scale[numeric]
        samples, features = self._find_one_hot_indices(x)
        out[samples, features] = (1 - center[features]) / scale[features]
        return out

    def _count_features(self, sample_count: int, settings: Settings) -> int:
        """Return the number of expanded features. Raise UsageError if it is past a limit."""
        count = math.comb(len(self._is_one_hot) + self.degree, self.degree) - 1
        if self.degree > 1 and (count > MAX_COLUMNS or count * sample_count > MAX_CELLS):
            raise UsageError(
                "degree={degree} makes {count:,} features, above the limit of {max_columns:,} "
                "features or {max_cells:,} cells. Lower it, or remove columns with drop=.",
                degree=self.degree,
                count=count,
                max_columns=MAX_COLUMNS,
                max_cells=MAX_CELLS,
            )
        if settings.pca and settings.pca > count:
            raise UsageError(
                "pca={pca} is more than the {count} features. Lower it.",
                pca=settings.pca,
                count=count,
            )
        if (settings.pca or settings.scale == "whiten") and count > MAX_PCA_FEATURES:
            raise UsageError(
                "pca= and scale=whiten take at most {limit:,} features, and there are {count:,}. "
                "Omit them, or remove columns with drop=.",
                limit=MAX_PCA_FEATURES,
                count=count,
            )
        return count

    def _fit_scaling(
        self, x: np.ndarray, indices: np.ndarray, settings: Settings, frequencies: list[float]
    ) -> None:
        """Set `center` and `scale`. `frequencies` holds the mean of each one-hot feature."""
        scaler = MinMaxScaler() if settings.scale == "minmax" else StandardScaler()
        is_scaled = np.ones(len(self.center), bool)
        if self.degree == 1:
            # Dividing by its small standard deviation would amplify a rare category's indicator.
            is_scaled = ~self._is_one_hot
            if settings.bias and settings.scale != "minmax":
                self.center[self._is_one_hot] = frequencies
        if not (count := int(is_scaled.sum())):
            return
        for chunk in self._iterate_chunks(x, indices, count):
            if self.degree > 1:
                chunk = self._expand_features(chunk)
            elif self.schema.image:  # the pixels of a channel share its statistics
                chunk = chunk.reshape(-1, self.schema.channels)
            elif self.categories:
                chunk = chunk[:, self._is_numeric]
            scaler.partial_fit(chunk.astype(float, copy=False))
        if settings.scale == "minmax":  # (x − min) / (max − min)
            center, scale = scaler.data_min_, np.where(scaler.data_range_, scaler.data_range_, 1)
        else:  # (x − mean) / standard deviation
            center, scale = scaler.mean_, scaler.scale_
        if not settings.bias:  # subtracting a center would act as a bias
            center, scale = np.zeros_like(center), np.hypot(center, scale)
        self.center[is_scaled] = np.tile(center, count // len(center))
        self.scale[is_scaled] = np.tile(scale, count // len(scale))

    def _fit_rotation(self, x: np.ndarray, indices: np.ndarray, settings: Settings) -> None:
        """Set `rotation` to the principal components, in order of decreasing variance."""
        m, n = len(indices), len(self.center)

        def iterate_scaled_chunks() -> Iterator[np.ndarray]:
            return (self._apply_scaling(chunk) for chunk in self._iterate_chunks(x, indices, n))

        if settings.bias and (settings.scale in ("minmax", "none") or self.schema.image):
            self.center += sum(z.sum(0) for z in iterate_scaled_chunks()) / m * self.scale
        if settings.bias and n < m <= MAX_DENSE_CELLS / n:
            with np.errstate(invalid="ignore"):  # constant features: explained ratio 0/0
                pca = PCA(svd_solver="covariance_eigh").fit(self.transform(x, indices))
            variances, components = pca.explained_variance_ * (m - 1) / m, pca.components_.T
        else:  # PCA always centers, and holds all samples at once: sum ZᵀZ over chunks instead
            variances, components = np.linalg.eigh(sum(z.T @ z for z in iterate_scaled_chunks()))
            variances, components = variances[::-1] / m, components[:, ::-1]
        variances, components = variances[: settings.pca], components[:, : settings.pca]
        is_kept = variances > NEGLIGIBLE_VARIANCE * variances[0]
        if settings.scale == "whiten" and is_kept.any():  # every component gets variance 1
            components = components[:, is_kept] / np.sqrt(variances[is_kept])
        self.rotation = components.copy()


def _split_rows(count: int, width: int) -> list[slice]:
    size = max(MIN_CHUNK_SAMPLES, CHUNK_CELLS // width)
    return [slice(start, start + size) for start in range(0, count, size)]


def _take_rows(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return x[indices] in the memory order of x, which is the fastest to gather."""
    return x.T.take(indices, axis=1).T if x.flags.f_contiguous else x[indices]


def _compute_medians(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return (columns,): each column's median over `x[indices]`, or 0 if it has no value."""
    if x.dtype.kind != "f":  # integer pixels are never missing
        return np.zeros(x.shape[1])
    # A large table is subsampled, except for the columns in which the subsample has a NaN.
    step = len(indices) * x.shape[1] // MAX_DENSE_CELLS + 1
    medians = np.median(_take_rows(x, indices[::step]), axis=0, overwrite_input=True).astype(float)
    for j in np.flatnonzero(np.isnan(medians)):
        values = x[indices, j]
        values = values[~np.isnan(values)]
        medians[j] = np.median(values) if len(values) else 0
    return medians
