"""Forests and SVMs against scikit-learn's: fitting and predicting."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.svm import SVC
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

import handgrad
from benchmarks.measuring import Comparison, measure_seconds
from benchmarks.training import run

Table = tuple[np.ndarray, np.ndarray]


def compare_with(
    reference: Any, name: str, table: Table, speedup: float = 1, **settings: Any
) -> Iterator[Comparison]:
    """Both fit the even rows, and predict the odd rows. handgrad also logs and saves its run."""
    x, y, x_new = table[0][::2].copy(), table[1][::2], table[0][1::2].copy()

    def run_handgrad() -> None:
        run(data=(x, y), split="none", **settings).trained.predict(x_new)

    def run_on_one_thread() -> None:
        with controller.limit(limits=1):
            run_handgrad()

    controller = ThreadpoolController()
    default, one_thread, expected = measure_seconds(
        run_handgrad, run_on_one_thread, lambda: reference.fit(x, y).predict(x_new), repeats=2
    )
    yield Comparison(name, default, type(reference).__name__, expected, at_least=speedup)
    yield Comparison("on one thread", one_thread, type(reference).__name__, expected, speedup)


def create_classes(sample_count: int, feature_count: int, class_count: int = 2) -> Table:
    return make_classification(
        2 * sample_count,
        feature_count,
        n_informative=min(feature_count // 2, 15),
        n_classes=class_count,
        n_clusters_per_class=2 if class_count == 2 else 1,
        random_state=0,
    )


def create_sparse(sample_count: int, feature_count: int, density: float) -> Table:
    generator = np.random.default_rng(0)
    x = (generator.random((2 * sample_count, feature_count)) < density).astype(float)
    return x, (x @ generator.normal(size=feature_count) > 0).astype(int)


def load_images(name: str) -> Table:
    images = handgrad.dataset(name)
    return images.x / images.x.max(), images.y.astype(int)


def compare_forest() -> Iterator[Comparison]:
    tables = {
        "5,000 × 30, 200 classes": partial(create_classes, 5000, 30, 200),
        "2,500 × 800, 2% ones": partial(create_sparse, 2500, 800, 0.02),
        "20,000 × 20": partial(create_classes, 20_000, 20),
        "898 digits": partial(load_images, "digits"),
        "8,000 × 300, 5% ones": partial(create_sparse, 8000, 300, 0.05),
        "2,500 MNIST images": partial(load_images, "mnist_5k"),
        "5,000 × 50, 5 classes": partial(create_classes, 5000, 50, 5),
    }
    compare = partial(compare_with, lecture="14", gradient=None)
    for name, create_table in tables.items():
        reference = RandomForestClassifier()  # 200 distinct integers would otherwise be numbers
        yield from compare(reference, f"100 trees, {name}", create_table(), task="classification")
    table = make_friedman1(6000, noise=1, random_state=0)
    yield from compare(RandomForestRegressor(), "100 trees, 3,000 × 10, regression", table)


def compare_svm() -> Iterator[Comparison]:
    compare = partial(compare_with, lecture="13", scale="none")
    yield from compare(SVC(), "RBF SVM, 2,500 MNIST images", load_images("mnist_5k"), speedup=2)
    # The implementation was not tuned on the following shapes.
    yield from compare(SVC(), "RBF SVM, 898 digits", load_images("digits"))
    yield from compare(SVC(), "RBF SVM, 5,000 × 30", create_classes(5000, 30))
    yield from compare(SVC(), "RBF SVM, 3,000 × 200, 30 classes", create_classes(3000, 200, 30))
    settings: dict[str, Any] = {"kernel": "linear", "C": 10}
    name = "Linear SVM, C=10, 1,000 × 20"
    yield from compare(SVC(**settings), name, create_classes(1000, 20), **settings)
