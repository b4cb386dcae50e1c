import io
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler

import handgrad
from handgrad.config import Settings
from handgrad.data import preprocessing
from handgrad.data.dataset import Column, Schema
from handgrad.data.preprocessing import Preprocessor

SIZE, KIND = Column(name="size"), Column(name="kind", categories=("a", "b", "c"))
MIXED = Schema(columns=(SIZE, KIND, Column(name="weight")), target="y")


def fit(schema, x, indices=None, **settings):
    indices = np.arange(len(x)) if indices is None else indices
    return Preprocessor.fit(schema, np.asarray(x), indices, Settings(**settings))


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"scale": "standard"}, [StandardScaler()]),
        ({"scale": "minmax"}, [MinMaxScaler()]),
        ({"degree": 3}, [PolynomialFeatures(3, include_bias=False), StandardScaler()]),
        ({"pca": 2}, [StandardScaler(), PCA(2)]),
        ({"pca": 2, "scale": "minmax"}, [MinMaxScaler(), PCA(2)]),
        ({"pca": 2, "scale": "none"}, [PCA(2)]),
        ({"pca": 2, "scale": "none", "bias": False}, [TruncatedSVD(2, algorithm="arpack")]),
        ({"scale": "whiten"}, [StandardScaler(), PCA(), StandardScaler()]),
    ],
    ids=str,
)
def test_features_equal_a_scikit_learn_pipeline(monkeypatch, settings, steps, is_chunked):
    if is_chunked:
        for name in ("CHUNK_CELLS", "MIN_CHUNK_SAMPLES", "MAX_DENSE_CELLS"):
            monkeypatch.setattr(preprocessing, name, 16)
    iris, train, test = handgrad.dataset("iris"), np.arange(0, 150, 2), np.arange(1, 150, 2)
    expected = make_pipeline(*steps).fit(iris.x[train]).transform(iris.x[test])
    preprocessor = fit(iris.schema, iris.x, train, **settings)
    actual = preprocessor.transform(iris.x, test)
    signs = 1 if preprocessor.rotation is None else np.sign(actual[0] * expected[0])
    np.testing.assert_allclose(actual * signs, expected, atol=1e-9)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("scale", ["standard", "minmax", "whiten"])
def test_original_units_give_the_same_outputs(scale, bias):
    data = handgrad.dataset("diabetes")
    preprocessor = fit(data.schema, data.x, scale=scale, bias=bias)
    W, b = np.random.default_rng(0).normal(size=(preprocessor.width, 2)), np.zeros(2)
    raw_W, raw_b = preprocessor.to_original_units(W, b)
    np.testing.assert_allclose(data.x @ raw_W + raw_b, preprocessor.transform(data.x) @ W)
    assert raw_b.any() == bias


def test_missing_is_a_category_and_unseen_is_all_zeros():
    x = [[1, 0, 0], [2, 1, 0], [9, 1, 0], [np.nan, np.nan, 0], [5, 2, 0]]
    preprocessor = fit(MIXED, x, np.arange(4), scale="none")
    assert preprocessor.names == ["size", "kind=(missing)", "kind=a", "kind=b", "weight"]
    assert preprocessor.transform(np.array(x[2:])).tolist() == [
        [9, 0, 0, 1, 0],
        [2, 1, 0, 0, 0],
        [5, 0, 0, 0, 0],
    ]


def test_an_indicator_is_centered_but_not_divided():
    x = np.array([[0, 0, 0], [0, 0, 0], [2, 0, 0], [2, 1, 0]], float)
    assert fit(MIXED, x).transform(x)[-1].tolist() == [1, -0.75, 0.75, 0]


def test_format_1_imputes_the_most_frequent_category():
    state = {
        "schema": MIXED.model_dump(),
        "degree": 1,
        "fills": torch.tensor([3.0, 1, 0]),
        "seen": {1: [0, 1]},
        "center": torch.tensor([1.0, 0.25, 0.75, 0]),
        "spread": torch.tensor([2.0, 1, 1, 1]),
        "rotation": None,
        "target_center": 0.0,
        "target_spread": 7.0,
    }
    preprocessor = Preprocessor.from_state_dict(state)
    features = preprocessor.transform(np.array([[np.nan, np.nan, 4], [3, 2, 4], [3, 3, 4]]))
    assert features.tolist() == [[1, -0.25, 0.25, 4]] * 3
    assert preprocessor.target_scale == 7


@hypothesis_settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    train_count=st.integers(1, 20),
    scale=st.sampled_from(["standard", "minmax", "whiten", "none"]),
    degree=st.integers(1, 2),
    pca=st.none() | st.just(2),
    bias=st.booleans(),
)
def test_no_test_sample_influences_the_saved_state(seed, train_count, **settings):
    generator = np.random.default_rng(seed)
    x, other = generator.normal(size=(2, 30, 3))
    x[:, 1], other[:, 1] = generator.integers(0, 2, 30), 2
    x[generator.random(x.shape) < 0.2] = np.nan
    train = generator.permutation(30)[:train_count]
    other[train] = x[train]
    file = io.BytesIO()
    torch.save(fit(MIXED, other, train, **settings).state_dict(), file)
    file.seek(0)
    restored = Preprocessor.from_state_dict(torch.load(file, weights_only=True))
    expected = fit(MIXED, x, train, **settings).transform(x)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(restored.transform(x), expected)


def test_fit_does_not_build_the_one_hot_table():
    categories = tuple(map(str, range(500)))
    columns = tuple(Column(name=f"c{j}", categories=categories) for j in range(20))
    x = np.random.default_rng(0).integers(0, 500, (25_000, 20)).astype(float)
    tracemalloc.start()
    preprocessor = fit(Schema(columns=columns, target="y"), x)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6  # the one-hot table takes 2 GB
    batch = preprocessor.transform(x, np.arange(8), dtype=np.float32)
    assert (batch.shape, batch.dtype) == ((8, 10_000), np.float32)
    assert (batch > 0).sum(1).tolist() == [20] * 8


def test_the_pixels_of_a_channel_share_its_statistics():
    images = np.random.default_rng(0).integers(0, [50, 100, 250], (9, 4, 2, 3)).astype(np.uint8)
    columns = tuple(Column(name=f"x{j}") for j in range(24))
    schema, x = Schema(columns=columns, target="y", image=(4, 2), channels=3), images.reshape(9, 24)
    expected = (images - images.mean((0, 1, 2))) / images.std((0, 1, 2))
    np.testing.assert_allclose(fit(schema, x).transform(x), expected.reshape(9, 24))


@pytest.mark.parametrize(
    ("settings", "message"), [({"degree": 30}, "degree=30 makes"), ({"pca": 5}, "the 4 features")]
)
def test_too_many_features_are_refused(settings, message):
    iris = handgrad.dataset("iris")
    with pytest.raises(handgrad.UsageError, match=message):
        fit(iris.schema, iris.x, **settings)


def test_a_table_that_threads_transform_is_standardized_as_in_scikit_learn(set_thread_count):
    set_thread_count(2)
    x = np.random.default_rng(0).normal(3, 2, size=(100_000, 50))
    schema = Schema(columns=tuple(Column(name=str(j)) for j in range(50)), target="y")
    actual = fit(schema, x, scale="standard").transform(x)
    np.testing.assert_allclose(actual, StandardScaler().fit_transform(x), atol=1e-10)
