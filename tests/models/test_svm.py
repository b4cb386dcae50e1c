"""Both SVM solvers against scikit-learn's SVC."""

import signal
from functools import partial

import numpy as np
import pytest
import torch
from lightning import Callback, Trainer
from sklearn.datasets import load_breast_cancer, load_wine, make_classification, make_moons
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from torch.utils.data import DataLoader, TensorDataset

import handgrad
from handgrad.config import Settings
from handgrad.data.splits import assign_folds
from handgrad.models import SVM, DualSVM, KernelSVM, dual_svm, smo

KERNELS = ["linear", "poly", "rbf"]
TABLES = {
    "moons": make_moons(400, noise=0.3, random_state=0),
    "unscaled": load_wine(return_X_y=True),
    "wide": make_classification(160, 400, random_state=0),
    "classes": make_classification(
        300,
        8,
        n_informative=6,
        n_redundant=0,
        class_sep=2,
        n_classes=4,
        weights=[0.5, 0.3, 0.15],
        random_state=0,
    ),
}


@pytest.fixture
def run(tmp_path):
    return partial(handgrad.run, "13", quiet=True, gradient="manual", plots=False, out=tmp_path)


def get_samples(training, part):
    return tuple(tensor.numpy() for tensor in training.data.rows(part))


def solve(x, labels, classes, **arguments):
    model = DualSVM(x.shape[1], classes, **arguments)
    list(model.solve(torch.tensor(x), torch.tensor(labels), Settings(), {}))
    return model


def compute_objective(svc, x, y):
    """The mean hinge loss plus (l2/2)·WᵀKW, where KW is the score without its bias."""
    f = svc.decision_function(x)
    squared_norm = svc.dual_coef_[0] @ (f[svc.support_] - svc.intercept_)
    return np.maximum(0, 1 - (2 * y - 1) * f).mean() + squared_norm / (2 * svc.C * len(y))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("C", [0.01, 1, 1000])
@pytest.mark.parametrize("table", TABLES)
def test_predictions_agree_with_svc(table, C, kernel):
    x, y = TABLES[table]
    model = solve(x[::2], y[::2], len(set(y)), kernel=kernel, C=C)
    expected = SVC(kernel=kernel, C=C).fit(x[::2], y[::2]).predict(x)
    assert np.mean(model.predict(torch.tensor(x)).numpy() == expected) >= 0.99
    assert model.updates < 2000  # SMO alone needs over 200,000 for linear moons at C=1000


@pytest.mark.parametrize("C", [10, 1000])
def test_the_duality_gap_closes_where_svc_stops_short(C):
    """Any feasible α bounds the primal objective from below, so a small gap proves the optimum."""
    x, labels = (array[::2] for array in load_breast_cancer(return_X_y=True))
    model, y = solve(x, labels, 2, kernel="linear", C=C), 2 * labels - 1
    W, b, support = model.W[:, 0].numpy(), float(model.b), model.support_indices.numpy()
    primal = W @ W / 2 + C * np.maximum(0, 1 - y * (x @ W + b)).sum()
    alpha = model.alpha.sum(1).numpy()
    beta = alpha * y[support]
    assert 0 <= alpha.min() <= alpha.max() <= C
    assert beta.sum() == pytest.approx(0, abs=1e-9 * C)
    assert primal == pytest.approx(alpha.sum() - np.square(beta @ x[support]).sum() / 2, rel=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("solver", ["smo", "descent"])
@pytest.mark.parametrize("data", ["moons", "breast_cancer"])
def test_the_loss_reaches_the_optimum(run, data, solver, kernel):
    training = run(data=data, kernel=kernel, solver=solver).trained
    samples = get_samples(training, "train")
    optimum = compute_objective(SVC(kernel=kernel).fit(*samples), *samples)
    tolerance = 0.003 if solver == "smo" else 0.02
    assert training.metrics["train/loss"] == pytest.approx(optimum, rel=tolerance)
    assert training.curve().iloc[-1] == pytest.approx(training.metrics["train/loss"])


def test_the_dual_objective_rises_to_the_primal_loss(run):
    training = run(data=TABLES["classes"], class_weight="balanced", gradient="both").trained
    dual, primal = training.curve("dual/objective"), training.curve("train/loss")
    assert dual.is_monotonic_increasing
    assert dual.max() <= primal.min()
    assert dual.iloc[-1] == pytest.approx(primal.iloc[-1], rel=0.003)
    assert training.curve("val/loss").iloc[-1] == pytest.approx(training.metrics["val/loss"])
    assert training.gradient_errors["alpha"] < training.tolerance


def test_a_wrong_gradient_update_fails_the_check(run, monkeypatch):
    def update_wrongly(problems, *arguments, update=smo.update_pairs):
        before = problems.gradient.copy()
        update(problems, *arguments)
        problems.gradient += 0.001 * (problems.gradient - before)

    monkeypatch.setattr(smo, "update_pairs", update_wrongly)
    assert run(data="moons", gradient="both").summary["gradient_check"]["passed"] is False


def test_balanced_linear_weights_equal_those_of_svc(run):
    settings = {"kernel": "linear", "class_weight": "balanced"}
    training = run(data=TABLES["classes"], scale="none", **settings).trained
    svc = SVC(**settings).fit(*get_samples(training, "train"))
    # With many classes, SVC's positive side is the first class of a pair.
    np.testing.assert_allclose(training.weights, -svc.coef_.T, atol=0.01)
    np.testing.assert_allclose(training.bias, -svc.intercept_, atol=0.02)


def test_only_the_support_vectors_are_saved(run):
    result = run(data="moons")
    model, (x, labels) = (
        handgrad.load(result.folder).trained.model,
        result.trained.data.rows("train"),
    )
    expected = SVC().fit(x, labels).support_
    assert set(model.support_indices.tolist()) == set(expected)
    assert torch.equal(model.support_vectors, x[model.support_indices])
    is_support = model.is_support_vector(x, model.targets(labels))
    assert is_support[expected].all()
    assert is_support.sum() <= len(expected) + 2  # others may be within the tolerance of a margin


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_large_offset_changes_no_score(kernel):
    x, y = TABLES["moons"]
    plain, shifted = (solve(x + offset, y, 2, kernel=kernel, gamma=1) for offset in (0, 1e9))
    torch.testing.assert_close(
        shifted(torch.tensor(x + 1e9)), plain(torch.tensor(x)), atol=0.01, rtol=0
    )


def test_a_class_without_training_samples_is_never_predicted():
    x, y = TABLES["moons"]
    predictions = solve(x, 2 * y + 1, 5).predict(torch.tensor(x))
    assert torch.equal(predictions, 2 * solve(x, y, 2).predict(torch.tensor(x)) + 1)


def test_an_interrupted_run_resumes_to_the_same_model(run, tmp_path):
    class Interrupt(Callback):
        def on_train_batch_end(self, trainer, module, *arguments):
            if module.updates > 20:
                signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        run(data="iris", C=100, callbacks=[Interrupt()])
    (checkpoint,) = tmp_path.rglob("checkpoint.pt")
    assert 20 < handgrad.load(checkpoint.parent).trained.model.updates < 40
    resumed = handgrad.run(resume=checkpoint.parent, quiet=True).trained.model
    expected = run(data="iris", C=100).trained.model
    torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_the_update_limit_gives_a_warning(monkeypatch):
    monkeypatch.setattr(dual_svm, "MAX_UPDATES", 10)
    with pytest.warns(RuntimeWarning, match="not converged after 10 updates"):
        solve(*TABLES["moons"], 2)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_a_stock_trainer_fits_validates_and_saves_it(tmp_path):
    x, y = TABLES["classes"]
    loader = DataLoader(TensorDataset(torch.tensor(x).float(), torch.tensor(y)), batch_size=64)
    trainer = Trainer(accelerator="cpu", default_root_dir=tmp_path, logger=False)
    trainer.fit(DualSVM(8, 4), loader, loader)
    expected = SVC().fit(x, y)
    assert trainer.current_epoch == 1
    assert trainer.callback_metrics["val/accuracy"] == pytest.approx(expected.score(x, y))
    restored = DualSVM.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    np.testing.assert_array_equal(restored.predict(torch.tensor(x)), expected.predict(x))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"kernel": "poly"}, DualSVM),
        ({"kernel": "linear", "gradient": "autograd"}, DualSVM),
        ({"epochs": 3}, KernelSVM),
        ({"kernel": "linear", "bias": False}, SVM),
    ],
)
def test_the_resolved_settings_repeat_the_solver(run, settings, expected):
    first = run(data="iris", **settings)
    second = run(**first.summary["settings"])
    assert type(first.trained.model) is type(second.trained.model) is expected
    assert first.trained.metrics == second.trained.metrics


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"solver": "smo", "lr": 1}, "lr= is not supported with solver=smo"),
        ({"solver": "smo", "bias": False}, "bias= is not supported with solver=smo"),
        ({"kernel": "poly", "degree": 30, "gamma": 1e30}, "not finite"),
    ],
)
def test_invalid_settings_are_refused(run, settings, message):
    with pytest.raises(handgrad.UsageError, match=message):
        run(data="iris", **settings)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_descent_trains_one_classifier_for_each_class(run, kernel):
    digits = handgrad.dataset("digits").take(slice(400))
    training = run(data=digits, kernel=kernel, solver="descent").trained
    expected = OneVsRestClassifier(SVC(kernel=kernel)).fit(*get_samples(training, "train"))
    assert (
        training.metrics["test/accuracy"] >= expected.score(*get_samples(training, "test")) - 0.02
    )


def test_cross_validation_matches_svc_on_the_same_folds(run):
    training = run(data="moons", cv=5, split="none", scale="none").trained
    x, y = get_samples(training, "train")
    folds = assign_folds(y, 5, seed=0)
    scores = [
        SVC().fit(x[folds != k], y[folds != k]).score(x[folds == k], y[folds == k])
        for k in range(5)
    ]
    assert training.metrics["cv/accuracy"] == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("kernel", ["poly", "rbf"])
def test_the_kernel_times_the_direction_is_the_gradient(kernel):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(30, 4, dtype=torch.float64, generator=generator)
    model = KernelSVM(x, classes=3, kernel=kernel, gamma=0.3, l2=0.1).double()
    torch.nn.init.normal_(model.W, generator=generator)
    y = model.targets(torch.arange(30) % 3)
    (expected,) = torch.autograd.grad(model.objective(x, y), model.W)
    torch.testing.assert_close(model.get_gram() @ model.compute_directions(x, y)["W"], expected)


def test_only_a_linear_kernel_trains_above_the_sample_limit(run):
    x = np.random.default_rng(0).normal(size=(10_001, 2))
    settings = {"data": (x, x.sum(1) > 0), "split": "none"}
    with pytest.raises(handgrad.UsageError, match=r"10,001 .* 10,000\. Use kernel=linear"):
        run(**settings)
    assert run(kernel="linear", **settings).trained.metrics["train/accuracy"] > 0.99
