"""Training in a warm process, with logging on and figures off."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.datasets import make_blobs, make_classification
from sklearn.linear_model import LogisticRegression
from torch import nn
from torchmetrics.classification import BinaryAccuracy, MulticlassAccuracy

import handgrad
from benchmarks import peers
from benchmarks.measuring import Comparison, measure_seconds
from handgrad import catalog

run: Any = partial(handgrad.run, gradient="manual", plots=False, quiet=True)
HEADLINE: dict[str, Any] = {
    "data": "digits",
    "hidden": "25x15",
    "activation": "relu",
    "optimizer": "sgd",
    "lr": 0.1,
    "batch": 32,
    "epochs": 200,
    "split": "none",
}


def compare_logistic() -> Iterator[Comparison]:
    table = torch.tensor(catalog.find_lecture(5).load().get_source("course").to_numpy(dtype=float))
    x, y, cost = table[:, :2], table[:, 2:], nn.BCEWithLogitsLoss()
    actual = partial(run, "05", data="course", epochs=10_000)
    manual, autograd, loop = measure_seconds(
        actual,
        partial(actual, gradient="autograd"),
        lambda: peers.run_plain_loop(peers.create_network(2, 1), cost, [(x, y)], 1, 10_000),
    )
    stock = peers.StockModule(peers.create_network(2, 1), cost, BinaryAccuracy(), 1)
    (lightning,) = measure_seconds(
        lambda: peers.run_stock_lightning(stock, peers.create_loader(x, y, 6), 10_000), repeats=1
    )
    task = "logistic, 10,000 updates on 6 rows"
    yield Comparison(task, manual, "plain torch loop", loop, at_least=3)
    yield Comparison(task, manual, "stock Lightning", lightning, at_least=15)
    yield Comparison(f"{task}, by autograd", autograd, "plain torch loop", loop, at_least=1)


def compare_network() -> Iterator[Comparison]:
    digits, cost = handgrad.dataset("digits"), nn.CrossEntropyLoss()
    x, y = torch.tensor(digits.x), torch.tensor(digits.y).long()
    actual, scikit, loop = measure_seconds(
        lambda: run("11", **HEADLINE),
        lambda: peers.fit_mlp_classifier(digits.x, digits.y, 0.1),
        lambda: peers.run_plain_loop(
            peers.create_network(64, 25, 15, 10), cost, peers.create_loader(x, y, 32), 0.1, 200
        ),
    )
    stock = peers.StockModule(
        peers.create_network(64, 25, 15, 10), cost, MulticlassAccuracy(10, average="micro"), 0.1
    )
    (lightning,) = measure_seconds(
        lambda: peers.run_stock_lightning(stock, peers.create_loader(x, y, 32), 200), repeats=1
    )
    task = "64-25-15-10 on digits, 200 epochs"
    yield Comparison(task, actual, "MLPClassifier", scikit, at_least=2.5)
    yield Comparison(task, actual, "plain torch loop", loop, at_least=3)
    yield Comparison(task, actual, "stock Lightning", lightning, at_least=15)

    tables = {
        "3,000 × 20, 3 classes": (make_blobs(3000, 20, random_state=0), (40,), 16),
        "20,000 × 50, 8 classes": (
            make_blobs(20_000, 50, centers=8, random_state=0),
            (64, 32),
            128,
        ),
    }
    for name, (table, hidden, batch) in tables.items():
        for optimizer in ("sgd", "adam"):
            options: Any = {"optimizer": optimizer, "lr": 0.001, "batch": batch, "epochs": 25}
            shape = "x".join(map(str, hidden))
            actual, scikit = measure_seconds(
                partial(run, "11", **HEADLINE | options | {"data": table, "hidden": shape}),
                partial(peers.fit_mlp_classifier, table[0], table[1], hidden=hidden, **options),
                repeats=2,
            )
            task = f"{name}; hidden={shape}, batch {batch}, {optimizer}"
            yield Comparison(task, actual, "MLPClassifier", scikit, at_least=2.5)

    wide, loop = measure_seconds(
        lambda: run("11", **HEADLINE | {"hidden": "512x512", "batch": 256, "epochs": 40}),
        lambda: peers.run_plain_loop(
            peers.create_network(64, 512, 512, 10), cost, peers.create_loader(x, y, 256), 0.1, 40
        ),
        repeats=2,
    )
    yield Comparison(
        "64-512-512-10, batch 256, 40 epochs", wide, "plain torch loop", loop, at_least=1
    )


def compare_sweeps() -> Iterator[Comparison]:
    digits, rates = handgrad.dataset("digits"), np.geomspace(0.001, 0.3, 64)
    fits = (partial(peers.fit_mlp_classifier, digits.x, digits.y, lr) for lr in rates[::8])
    reference = 8 * sum(
        measure_seconds(*fits, repeats=1)
    )  # each fit makes the same number of updates
    (actual,) = measure_seconds(partial(run, "11", **HEADLINE | {"lr": rates}), repeats=1)
    yield Comparison(
        "64-25-15-10 at 64 rates", actual, "64 MLPClassifier fits", reference, at_least=10
    )
    for gradient in ("both", "manual"):
        fit = partial(run, "06", split="none", gradient=gradient)
        loo, one = measure_seconds(partial(fit, cv="loo"), fit)
        yield Comparison(
            f"leave-one-out on iris, gradient={gradient}", loo, "one fit", one, at_most=5
        )


def compare_softmax() -> Iterator[Comparison]:
    """Both sides use their defaults, on the same training samples."""
    tables = {
        "12,000 × 40, 35 classes": make_classification(
            12_000, 40, n_informative=20, n_classes=35, n_clusters_per_class=1, random_state=0
        ),
        "120,000 × 40, 35 classes": make_blobs(
            120_000, 40, centers=35, cluster_std=12, random_state=0
        ),
        "30,000 × 100, 120 classes": make_blobs(
            30_000, 100, centers=120, cluster_std=15, random_state=1
        ),
    }
    for name, table in tables.items():
        training, estimator = run("06", data=table).trained, LogisticRegression()
        train, test = ([t.numpy() for t in training.data.rows(part)] for part in ("train", "test"))
        times = measure_seconds(
            partial(run, "06", data=table), partial(estimator.fit, *train), repeats=2
        )
        scores = f"{training.metrics['test/accuracy']:.1%} and {estimator.score(*test):.1%}"
        yield Comparison(
            f"softmax, {name}; test accuracy {scores}",
            times[0],
            "LogisticRegression",
            times[1],
            at_least=1,
        )
