"""The training loop: update rules, schedules, batches, early stopping and divergence."""

import numpy as np
import pytest
import torch
from conftest import read_only_summary
from torch.optim import SGD, Adam, lr_scheduler

import handgrad
from handgrad.models import LinearRegression
from handgrad.training.batches import Batches


@pytest.mark.parametrize(
    ("optimizer", "create_optimizer"),
    [("sgd", SGD), ("momentum", lambda p, lr: SGD(p, lr, momentum=0.9)), ("adam", Adam)],
)
@pytest.mark.parametrize(
    ("schedule", "create_scheduler"),
    [
        ("step", lambda o: lr_scheduler.StepLR(o, 7, 0.5)),
        ("exponential", lambda o: lr_scheduler.ExponentialLR(o, 0.5 ** (1 / 7))),
        ("inverse", lambda o: lr_scheduler.LambdaLR(o, lambda epoch: 7 / (7 + epoch))),
    ],
)
def test_rules_and_schedules_agree_with_torch_optim(
    train, optimizer, create_optimizer, schedule, create_scheduler
):
    settings = {
        "optimizer": optimizer,
        "schedule": schedule,
        "halflife": 7,
        "lr": 0.1,
        "epochs": 30,
    }
    training = train(model="softmax", data="iris", gradient="manual", **settings).trained
    x, labels = training.data.rows("train")
    layer = torch.nn.Linear(4, 3).double()
    layer.load_state_dict({"weight": torch.zeros(3, 4), "bias": torch.zeros(3)})
    torch_optimizer = create_optimizer(layer.parameters(), 0.1)
    torch_scheduler = create_scheduler(torch_optimizer)
    for _ in range(30):
        torch_optimizer.zero_grad()
        torch.nn.functional.cross_entropy(layer(x), labels.long()).backward()
        torch_optimizer.step()
        torch_scheduler.step()
    torch.testing.assert_close(training.model.W, layer.weight.T, rtol=1e-6, atol=1e-8)
    assert training.curve("lr")[30] == pytest.approx(torch_scheduler.get_last_lr()[0])


def test_each_epoch_has_every_sample_once_wherever_a_step_ends(train):
    x = np.arange(10.0)
    training = train(model="linear", data=(x, x), batch=4, scale="none", epochs=0).trained
    batches = Batches([training], torch.device("cpu"))
    epochs = [inputs.flatten().tolist() for inputs, _ in batches.iterate(0, 6)]
    assert [len(inputs) for inputs in epochs] == [4, 4, 2, 4, 4, 2]
    first, second = np.concatenate(epochs[:3]), np.concatenate(epochs[3:])
    assert sorted(first) == sorted(second) == list(range(10)) != list(first) != list(second)
    assert [inputs.flatten().tolist() for inputs, _ in batches.iterate(2, 5)] == epochs[2:5]


def test_a_log_point_leaves_the_next_batch_unchanged(train):
    class OverwritesTargets(LinearRegression):
        def gradients(self, x, y):
            gradients = super().gradients(x, y)
            y.zero_()
            return gradients

    settings = {"data": "diabetes", "batch": 64, "lr": 0.01, "epochs": 2, "gradient": "manual"}
    actual, expected = (train(model=m, **settings).model.W for m in (OverwritesTargets, "linear"))
    torch.testing.assert_close(actual, expected)


def test_the_seed_determines_the_weights(train):
    def train_weights(seed):
        torch.rand(seed + 1)  # advance the global generator
        return train(hidden=4, dropout=0.2, epochs=3, seed=seed, gradient="manual").model.dense1.W

    assert torch.equal(train_weights(1), train_weights(1))
    assert not torch.equal(train_weights(1), train_weights(2))


def test_a_run_restores_the_threads_and_the_random_state(train):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(2)
    train(epochs=2)
    assert torch.get_num_threads() == 2
    assert torch.equal(torch.get_rng_state(), state)
    torch.set_num_threads(threads)


def test_a_short_run_logs_every_update_and_a_long_one_a_hundred(run):
    assert list(run("05", data="course", epochs=7).trained.history) == list(range(8))
    assert list(run("05", data="course", epochs=500).trained.history) == list(range(0, 501, 5))
    initial = run("05", data="course", epochs=0).summary["runs"][0]
    assert (initial["updates"], initial["metrics"]["train/loss"]) == (0, pytest.approx(np.log(2)))


def test_early_stopping_restores_the_best_validation_weights(train):
    settings = {"data": "diabetes", "batch": "full", "optimizer": "adam", "lr": 0.05, "epochs": 100}
    unstopped = train(gradient="manual", **settings).trained.curve("val/loss")
    stopped = train(patience=30, **settings).trained
    assert stopped.status == "stopped_early"
    assert (stopped.best_updates, stopped.updates) == (unstopped.idxmin(), unstopped.idxmin() + 30)
    assert stopped.metrics["val/loss"] == pytest.approx(unstopped.min())


@pytest.mark.parametrize(("lr", "epochs"), [(0.19, 30), (0.5, 60), (50, 5000), (1e200, 100)])
def test_divergence_is_marked_and_names_the_largest_stable_rate(command, tmp_path, lr, epochs):
    status, output, errors = command("lecture=02", "data=course", f"lr={lr}", f"epochs={epochs}")
    x = np.array([[1, 1], [2, 1], [3, 1]])
    limit = 2 / np.linalg.eigvalsh(2 * x.T @ x / 3).max()
    assert (status, errors) == (1, "")
    assert f"largest stable rate is {limit:.4g}" in " ".join(output.split())
    manual = read_only_summary(tmp_path)["runs"][0]
    assert manual["status"] == "diverged"
    assert manual["updates"] < epochs or lr == 0.19
    assert list(tmp_path.rglob("manual/events.*"))


def test_a_rate_just_below_the_limit_is_not_called_divergent(run):
    assert run("02", data="course", lr=0.18, epochs=30).trained.status == "finished"


def test_a_diverged_run_refuses_to_predict(run):
    with pytest.raises(handgrad.UsageError, match="diverged"):
        run("02", data="course", lr=50).predict([[1.0]])


def test_metrics_are_in_the_targets_own_unit_with_a_large_offset(train):
    x = np.random.default_rng(0).normal(size=(60, 2))
    y = 1e9 + 1e3 * (x[:, 0] + x[:, 1] ** 2)
    network = train(data=(x, y), split="none", epochs=20, gradient="manual").trained
    squared = np.mean((network.predict(x) - y) ** 2)
    assert network.metrics["train/rmse"] == pytest.approx(squared**0.5)
    assert network.metrics["train/r2"] == pytest.approx(1 - squared / y.var())
