"""Costs of logits z (m, outputs), each beside ∂cost/∂z, the first δ of backpropagation."""

from collections.abc import Callable
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

SQUARED_ERROR_FACTORS = {"mse": 1.0, "half_mse": 0.5}
MIN_VECTORIZED_WIDTH = 16
MAX_UNTRANSPOSED_ROWS = 64


class Loss(Protocol):
    def cost(self, z: Tensor, y: Tensor) -> Tensor: ...
    def gradient(self, z: Tensor, y: Tensor) -> Tensor: ...


class SquaredError:
    def __init__(self, loss: str = "mse") -> None:
        self.factor = SQUARED_ERROR_FACTORS[loss]

    def cost(self, z: Tensor, y: Tensor) -> Tensor:
        """mean((z − y)²), over every entry"""
        return self.factor * (z - y).square().mean()

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        return (z - y) * (2 * self.factor / y.numel())


class SigmoidSquaredError(SquaredError):
    def cost(self, z: Tensor, y: Tensor) -> Tensor:
        """mean((σ(z) − y)²)"""
        return super().cost(torch.sigmoid(z), y)

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        a = torch.sigmoid(z)
        # ∂cost/∂z = ∂cost/∂a · σ′(z)
        return super().gradient(a, y) * a * (1 - a)


class BinaryCrossEntropy:
    def cost(self, z: Tensor, y: Tensor) -> Tensor:
        """−mean(y·log σ(z) + (1 − y)·log(1 − σ(z)))"""
        return F.binary_cross_entropy_with_logits(z, y)

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        # The logarithm's derivative cancels σ′, and leaves the plain error.
        return (torch.sigmoid(z) - y) / len(y)


def softmax(z: Tensor) -> Tensor:
    """exp(zₖ) / Σⱼ exp(zⱼ) in each row. torch subtracts the maximum, so nothing overflows."""
    return _apply_to_rows(torch.softmax, z)


def log_softmax(z: Tensor) -> Tensor:
    """Its logarithm, which stays finite where the probability itself rounds to 0."""
    return _apply_to_rows(torch.log_softmax, z)


def _apply_to_rows(function: Callable[..., Tensor], z: Tensor) -> Tensor:
    # torch vectorizes along the reduced axis, so many short rows are faster as columns.
    is_tall = z.shape[0] > MAX_UNTRANSPOSED_ROWS and z.shape[1] < MIN_VECTORIZED_WIDTH
    return function(z.T, 0).T if is_tall else function(z, 1)


class SoftmaxCrossEntropy:
    def cost(self, z: Tensor, y: Tensor) -> Tensor:
        """−mean(Σₖ yₖ·log softmax(z)ₖ)"""
        return -(y * log_softmax(z)).sum() / len(y)

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        return (softmax(z) - y) * (1 / y.shape[0])


class Hinge:
    """Labels are ±1. A sample has zero loss once its margin, y·z, reaches 1."""

    def cost(self, z: Tensor, y: Tensor) -> Tensor:
        """mean(max(0, 1 − y·z)), summed over the one-vs-rest columns"""
        return torch.relu(1 - y * z).sum() / len(y)

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        # A subgradient: at y·z = 1 any value from −y to 0 is valid, and 0 is used.
        return (y * z < 1) * y / -len(y)


def select_loss(classes: int, name: str | None) -> tuple[int, Loss]:
    """Return the number of outputs that a network needs for the task, and their loss."""
    if not classes:
        return 1, SquaredError(name or "mse")
    if name in SQUARED_ERROR_FACTORS:
        return classes, SigmoidSquaredError(name)  # against one-hot targets
    return (1, BinaryCrossEntropy()) if classes == 2 else (classes, SoftmaxCrossEntropy())
