"""A traced update against the same update without tracing, and against autograd."""

import math
from unittest.mock import Mock

import pytest
import torch
from lightning import Callback
from torch.profiler import profile

from handgrad.models import Dense
from handgrad.training import tracing, vectorized
from handgrad.training.tracing import trace_function


def compute_least_squares(x, y, W, b):
    error = x @ W + b - y
    return x.T @ error, error.sum(0)


def compute_with_branch(x, y, W, b):
    return compute_least_squares(x if x[0, 0] > 0 else -x, y, W, b)


def compute_with_reused_error(x, y, W, b):
    error = x @ W + b - y
    return x.T @ error, error.square_().sum(0)


def compute_with_parameter_operand(x, y, W, b):
    return x.T @ y, W.sum(0)


def compute_with_sum_over_columns(x, y, W, b):
    return x.T @ y, (y.T @ x).sum(1)


def compute_with_shared_gradient(x, y, W, b):
    gradient = x.T @ y
    return gradient, gradient.mean(0)


def create_update(compute_gradients):
    parameters = torch.ones(3, 2, dtype=torch.float64), torch.ones(2, dtype=torch.float64)

    def update(x, y, lr):
        gradients = compute_gradients(x, y, *parameters)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.sub_(gradient, alpha=lr)

    return update, parameters


@pytest.mark.parametrize(
    "compute_gradients",
    [
        compute_least_squares,
        compute_with_branch,
        compute_with_reused_error,
        compute_with_parameter_operand,
        compute_with_sum_over_columns,
        compute_with_shared_gradient,
    ],
)
def test_a_trace_follows_new_batches_sizes_and_rates(compute_gradients):
    update, expected = create_update(compute_gradients)
    traced, actual = create_update(compute_gradients)
    traced, generator = trace_function(traced), torch.Generator().manual_seed(0)
    for index, size in enumerate([4, 4, 1, 4, 3, 1, 4, 4], start=1):
        x, y = torch.randn(size, 5, generator=generator, dtype=torch.float64).split(3, dim=1)
        update(x, y, 0.05 / index)
        traced(x, y, 0.05 / index)
        torch.testing.assert_close(actual, expected, rtol=1e-13, atol=1e-13)


def test_the_products_are_fused_into_the_update():
    traced = trace_function(create_update(compute_least_squares)[0])
    x, y = torch.ones(4, 5, dtype=torch.float64).split(3, dim=1)
    traced(x, y, 0.1)
    with profile(activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True) as profiler:
        traced(x, y, 0.1)
    names = {event.name.removeprefix("aten::") for event in profiler.events()}
    assert names & {"addmm_", "addmv_", "sub_", "sum"} == {"addmm_", "addmv_"}


for_each_model = pytest.mark.parametrize(
    "settings",
    [
        {"model": "linear", "data": "diabetes", "bias": False},
        {"model": "logistic", "data": "breast_cancer", "class_weight": "balanced"},
        {"model": "perceptron", "data": "breast_cancer"},
        {"model": "softmax", "data": "iris", "l2": 0.1},
        {"model": "svm", "data": "iris", "kernel": "linear", "solver": "descent"},
        {"model": "mlp", "data": "iris", "hidden": "6x5", "activation": "sigmoid", "loss": "mse"},
        {"model": "mlp", "data": "iris", "hidden": "6x5", "activation": "elu"},
    ],
    ids=str,
)


@for_each_model
@pytest.mark.parametrize(
    "swept", [{"lr": [0.01, 0.02, 0.03, 0.04, 0.05]}, {"seed": list(range(5))}]
)
def test_tracing_changes_no_bit_of_a_vectorized_sweep(train, settings, swept, monkeypatch):
    def train_members(min_traced_updates):
        monkeypatch.setattr(vectorized, "MIN_TRACED_UPDATES", min_traced_updates)
        result = train(gradient="manual", epochs=3, batch=32, **settings, **swept)
        return [training.model.state_dict() for training in result.record.main.trainings]

    create_trace = Mock(wraps=tracing.create_vmap_trace)
    monkeypatch.setattr(tracing, "create_vmap_trace", create_trace)
    expected = train_members(math.inf)
    create_trace.assert_not_called()
    torch.testing.assert_close(train_members(0), expected, rtol=0, atol=0)
    create_trace.assert_called()


@for_each_model
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_traced_training_ends_at_the_weights_of_autograd(train, settings, optimizer):
    schedule = {"schedule": "exponential", "halflife": 2, "lr": 0.01, "epochs": 4, "batch": 32}
    manual, autograd = (
        train(gradient=gradient, optimizer=optimizer, **settings, **schedule).model.state_dict()
        for gradient in ("manual", "autograd")
    )
    torch.testing.assert_close(manual, autograd, rtol=1e-7, atol=1e-9)


def test_an_edited_layer_changes_the_traced_training(train, monkeypatch):
    settings = {"hidden": 4, "optimizer": "sgd", "epochs": 3, "gradient": "manual"}
    expected = train(lr=0.2, **settings).model.state_dict()
    gradients = Dense.gradients
    monkeypatch.setattr(Dense, "gradients", lambda self, x, delta: gradients(self, x, 2 * delta))
    torch.testing.assert_close(train(lr=0.1, **settings).model.state_dict(), expected)


def test_a_hook_from_a_users_callback_sees_every_update(train):
    calls = []

    class AddHook(Callback):
        def on_train_start(self, trainer, module):
            module.model.dense1.register_forward_hook(lambda *_: calls.append(module.updates))

    train(hidden=4, batch="full", epochs=1000, gradient="manual", callbacks=AddHook())
    assert calls.count(0) >= 10  # the ten updates before the second log point
