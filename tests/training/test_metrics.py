"""Metrics, class weights, thresholds and model comparison, against scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import handgrad
from handgrad.training.metrics import Predictions, compute_metrics

X, Y = make_classification(600, 5, weights=[0.9], flip_y=0.05, random_state=0)
LABELS = np.array(["정상", "불량"])[Y]


@pytest.mark.parametrize("model", ["logistic", "perceptron", "mlp", "svm", "forest"])
def test_two_class_metrics_describe_the_minority(train, model):
    training = train(model=model, data=(X, LABELS)).trained
    samples, positive = training.data.raw("val"), training.schema.classes.index("불량")
    actual, predicted = samples.y == positive, training.predict(samples.x) == positive
    scores = training.scores(samples.x)
    scores = scores[:, positive] if scores.shape[1] == 2 else scores[:, 0] * (2 * positive - 1)
    expected = {
        "val/precision": metrics.precision_score(actual, predicted, zero_division=0),
        "val/recall": metrics.recall_score(actual, predicted),
        "val/f1": metrics.f1_score(actual, predicted),
        "val/auroc": metrics.roc_auc_score(actual, scores),
        "val/balanced_accuracy": metrics.balanced_accuracy_score(actual, predicted),
    }
    assert {tag: training.metrics[tag] for tag in expected} == pytest.approx(expected, abs=1e-6)


def test_many_class_metrics_are_macro_averages(train):
    training = train(model="softmax", data="digits", epochs=3).trained
    samples = training.data.raw("test")
    f1 = metrics.f1_score(samples.y, training.predict(samples.x), average="macro")
    auroc = metrics.roc_auc_score(samples.y, training.probabilities(samples.x), multi_class="ovr")
    assert (training.metrics["test/f1"], training.metrics["test/auroc"]) == pytest.approx(
        (f1, auroc)
    )


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_auroc_counts_a_tie_as_half_at_any_scale(scale):
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(3, (200,), generator=generator)  # class 3 has no sample
    scores = torch.randint(-2, 3, (200, 4), generator=generator).double() + torch.eye(4)[labels]
    expected = np.mean([metrics.roc_auc_score(labels == k, scores[:, k]) for k in range(3)])
    predictions = Predictions(scores.argmax(1), labels, scale * scores, labels)
    assert compute_metrics(predictions, 4, None)["auroc"] == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [(1 - Y, None, "1"), (Y == 0, None, "True"), (LABELS, "정상", "정상"), (Y, "0.0", "0")],
)
def test_the_positive_class(train, labels, given, expected):
    result = train(model="logistic", data=(X, labels), positive=given, epochs=0)
    assert result.summary["settings"]["positive"] == expected


def test_balanced_class_weights_match_scikit_learn(train):
    result = train(model="logistic", data=(X, Y), split="none", class_weight="balanced", l2=1 / 600)
    x, _ = result.trained.data.rows("train")
    reference = LogisticRegression(class_weight="balanced", tol=1e-10).fit(x.numpy(), Y)
    assert result.model.W[:, 0].tolist() == pytest.approx(reference.coef_[0], abs=1e-5)


@pytest.mark.parametrize("model", ["logistic", "softmax", "perceptron", "mlp"])
def test_class_weights_pass_the_gradient_check_in_vectorized_folds(train, model):
    settings = {"model": model, "data": (X, Y), "epochs": 20, "cv": 5}
    weighted = train(class_weight="balanced", **settings)
    assert weighted.summary["gradient_check"]["passed"]
    assert weighted.trained.metrics["cv/recall"] > train(**settings).trained.metrics["cv/recall"]


def test_a_threshold_is_saved_and_used_in_prediction(train):
    directory = train(model="logistic", data=(X, LABELS), threshold=0.1).folder
    table = handgrad.load(directory).predict(X)
    assert ((table["prediction"] == "불량") == (table["probability_불량"] >= 0.1)).all()
    assert table["probability_불량"].between(0.1, 0.5).any()


def test_rounding_does_not_decide_a_tie(run):
    result = run("05", lr=[0.01, 0.1], l2=0.01, cv=5)
    first, second = (training.metrics for training in result.record.main.trainings)
    assert first["cv/accuracy"] == pytest.approx(second["cv/accuracy"])
    assert result.trained.settings.lr == 0.1


def test_families_share_folds_and_only_the_winner_is_tested(run):
    models = ["logistic", "forest", "svm", "mlp"]
    result = run("05", data=(X, Y), cv=3, model=models, depth=[2, 4], metric="f1")
    runs = {entry["name"]: entry["metrics"] for entry in result.summary["runs"]}
    assert len(runs) == 5
    assert result.summary["best"] == max(runs, key=lambda name: runs[name]["cv/f1"])
    assert [name for name in runs if "test/accuracy" in runs[name]] == [result.summary["best"]]
    assert len({t.data.split.test.tobytes() for t in result.record.main.trainings}) == 1


def test_refit_trains_the_winner_on_all_samples(train):
    settings = {"model": "logistic", "data": (X, Y), "epochs": 30}
    refitted = train(lr=[1e-5, 1], refit=True, **settings)
    expected = train(lr=1, split="none", **settings).trained.weights
    assert handgrad.load(refitted.folder).trained.weights == pytest.approx(expected)
    assert "test/accuracy" in refitted.summary["runs"][1]["metrics"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": 1, "lr": 1e-9}, "has not converged"),
        ({"scale": "none", "lr": 1e-4, "init": 5, "epochs": 300}, "scale=standard"),
        ({"l2": 100, "lr": 0.01, "epochs": 3000}, "only the majority class"),
    ],
)
def test_advice_names_the_problem(train, settings, message):
    assert message in train(model="logistic", data=(X, Y), **settings).summary["runs"][0]["advice"]


def test_class_weights_are_not_suggested_for_balanced_classes(run):
    advice = run("05", data="xor", epochs=3).summary["runs"][0]["advice"]
    assert "only the majority class" in advice
    assert "class_weight" not in advice
