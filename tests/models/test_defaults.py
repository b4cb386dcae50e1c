"""Given only the data, every model scores as well as its scikit-learn counterpart."""

import numpy as np
import pytest
from conftest import get_real_file
from sklearn.datasets import make_classification, make_moons
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import SVC

import handgrad

LECTURE = '''"""Every model, with nothing tuned"""
from handgrad import Lecture
others = "linear logistic softmax perceptron svm forest".split()
lecture = Lecture(main={"model": "mlp", "data": "digits"}, models={name: {} for name in others})
'''


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("defaults")
    (lecture := output_directory / "lec99_untuned.py").write_text(LECTURE)

    def train(model, data, **settings):
        settings |= {} if model == "forest" else {"gradient": "manual"}
        return handgrad.run(
            lecture,
            model=model,
            data=data,
            quiet=True,
            plots=False,
            out=output_directory,
            **settings,
        ).trained

    return train


def get_arrays(training, part):
    return tuple(tensor.numpy() for tensor in training.data.rows(part))


def compute_accuracy_deficit(training, estimator, part="test"):
    """Return how far the accuracy is below the estimator's, on the same preprocessed samples."""
    reference = estimator.fit(*get_arrays(training, "train")).score(*get_arrays(training, part))
    return reference - training.metrics[f"{part}/accuracy"]


def create_difficult_features(kind):
    generator = np.random.default_rng(0)
    return {
        "five samples": generator.normal(size=(5, 3)),
        "wide": generator.normal(size=(30, 100)),
        "outliers": generator.standard_cauchy(size=(500, 6)),
        "collinear": generator.normal(size=(500, 1)) + generator.normal(0, 1e-3, (500, 6)),
        "mixed units": generator.normal(5, 1, (500, 6)) * np.logspace(-2, 3, 6),
    }[kind]


@pytest.mark.parametrize("kind", ["five samples", "wide", "outliers", "collinear", "mixed units"])
def test_linear_regression_reaches_least_squares_with_large_targets(train, kind):
    x, generator = create_difficult_features(kind), np.random.default_rng(1)
    y = 1e6 * (x / x.std(0) @ generator.normal(size=x.shape[1]) + generator.normal(size=len(x)))
    predicted = train("linear", (x, y), split="none").predict(x)
    np.testing.assert_allclose(
        predicted, LinearRegression().fit(x, y).predict(x), atol=1e-5 * y.std()
    )


@pytest.mark.parametrize("model", ["logistic", "softmax", "perceptron", "svm", "mlp"])
@pytest.mark.parametrize("kind", ["five samples", "wide", "outliers"])
def test_classifiers_fit_difficult_tables(train, model, kind):
    x = create_difficult_features(kind)
    training = train(model, (x, x[:, 0] > np.median(x[:, 0])), split="none")
    assert (
        compute_accuracy_deficit(
            training, SVC() if model == "svm" else LogisticRegression(), "train"
        )
        <= 0.03
    )


def test_a_rare_class_gets_the_best_probabilities(train):
    """Accuracy would pass a model that never predicts the 1% class, so compare the cost."""
    x, y = make_classification(3000, 10, weights=[0.99], flip_y=0, random_state=0)
    best = log_loss(y, LogisticRegression(C=1e9, tol=1e-8).fit(x, y).predict_proba(x))
    training = train("logistic", (x, y), split="none")
    assert training.metrics["train/loss"] == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("model", ["logistic", "softmax"])
def test_a_long_table_of_correlated_columns_converges_in_a_few_epochs(train, model):
    generator = np.random.default_rng(0)
    x, W = generator.normal(size=(40_000, 50)), generator.normal(size=50)
    y = x @ (W - W.mean()) + generator.normal(size=len(x)) > 0
    training = train(model, (x + generator.normal(0, 3, (len(x), 1)), y))
    x, y = get_arrays(training, "train")
    reference = LogisticRegression().fit(x, y)
    assert training.metrics["train/loss"] <= 1.02 * log_loss(y, reference.predict_proba(x))
    assert training.settings.epochs < 30


@pytest.mark.parametrize("signal", [1, 10])
def test_a_tall_table_converges_in_a_thousand_updates(train, signal):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(520_000, 4))
    y = signal * x.mean(1) + generator.logistic(size=len(x)) > 0
    training = train("logistic", (x, y), split="none")
    reference = LogisticRegression().fit(x, y)
    assert training.metrics["train/loss"] <= 1.002 * log_loss(y, reference.predict_proba(x))
    assert training.updates < 1100


@pytest.mark.parametrize("noise", [0.1, 0.2, 0.4, 0.8])
def test_the_perceptron_does_not_collapse_where_classes_overlap(train, noise):
    training = train("perceptron", make_moons(400, noise=noise, random_state=0), split="none")
    assert compute_accuracy_deficit(training, LogisticRegression(), "train") <= 0.02


@pytest.mark.parametrize("columns", [2, 20])
def test_the_perceptron_separates_across_a_narrow_margin(train, columns):
    x = np.random.default_rng(0).normal(size=(500, columns))
    distance = x.sum(1) / np.sqrt(columns) - 0.5
    is_outside_margin = np.abs(distance) > 0.02
    training = train(
        "perceptron", (x[is_outside_margin], distance[is_outside_margin] > 0), split="none"
    )
    assert training.metrics["train/accuracy"] == 1


@pytest.mark.parametrize("hidden", ["64", "25x15", "32x32x32x32"])
def test_the_penalty_lets_a_network_learn_four_samples(train, hidden):
    assert train("mlp", "xor", hidden=hidden).metrics["train/accuracy"] == 1


@pytest.mark.parametrize("hidden", ["64", "32x32x32x32"])
def test_a_network_learns_a_noisy_curve_with_large_targets(train, hidden):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(1500, 5))
    noiseless = 1e6 * (5 + x[:, 0] * x[:, 1] + x[:, 2])
    training = train("mlp", (x, generator.normal(noiseless, 1e6)), hidden=hidden)
    assert np.mean((training.predict(x) - noiseless) ** 2) < 0.1 * noiseless.var()


def test_logistic_regression_reaches_the_published_optimum(train):
    """Andrew Ng's second exercise."""
    training = train("logistic", get_real_file("data/ex2data1.txt"), split="none")
    actual = [
        training.metrics["train/loss"],
        *training.weights,
        training.bias,
        training.metrics["train/accuracy"],
    ]
    assert actual == pytest.approx([0.203, 0.206, 0.201, -25.161, 0.89], abs=5e-4)


# The scores are scikit-learn's, over five folds. For model=mlp, they are its default MLP's.
@pytest.mark.parametrize(
    ("file", "target", "model", "settings", "score"),
    [
        ("data-01-test-score.csv", None, "linear", {}, 0.98),
        ("data-03-diabetes.csv", None, "logistic", {}, 0.77),
        ("data-04-zoo.csv", None, "softmax", {}, 0.96),
        ("titanic_train.csv", "Survived", "logistic", {}, 0.79),
        ("penguins.csv", "species", "softmax", {}, 0.99),
        ("winequality-red.csv", "quality", "linear", {}, 0.34),
        ("auto-mpg.data", 1, "linear", {}, 0.81),
        ("iris.data", None, "softmax", {}, 0.96),
        ("fish.csv", "Species", "softmax", {}, 0.82),
        ("ko_weather_cp949.csv", "최대풍속", "linear", {}, 0.72),
        ("ko_crime_seoul_cp949.csv", "폭력 검거", "linear", {}, 0.97),
        ("data-04-zoo.csv", None, "svm", {}, 0.92),
        ("fish.csv", "Species", "svm", {}, 0.80),
        ("fish.csv", "Species", "forest", {}, 0.79),
        ("titanic_train.csv", "Survived", "mlp", {}, 0.82),
        (
            "winequality-red.csv",
            "quality",
            "mlp",
            {"hidden": "32x32x32x32", "task": "regression"},
            0.38,
        ),
    ],
)
def test_real_files_score_as_in_scikit_learn(train, file, target, model, settings, score):
    metrics = train(
        model, get_real_file(f"data/{file}"), target=target, cv=5, split="none", **settings
    ).metrics
    assert metrics.get("cv/accuracy", metrics.get("cv/r2")) >= score - 0.03
