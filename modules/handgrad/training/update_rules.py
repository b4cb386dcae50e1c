"""Update rules. Each turns gradients into the directions that an update steps against.

They equal torch.optim's, and keep their state under the same names.
"""

import numpy as np
import torch
from torch import Tensor

from handgrad.models import Gradients


class GradientDescent:
    """direction = gradient"""

    def __init__(self, parameters: dict[str, Tensor], member_count: int, beta1: float) -> None:
        self.member_count = member_count
        self.beta1 = beta1  # the decay of Adam's first moment
        self.state: dict[str, Tensor] = {}  # each tensor has one row for each member

    def compute_directions(self, gradients: Gradients) -> Gradients:
        return gradients


class FlatRule(GradientDescent):
    """A rule with state. It works on all parameters as one vector, which saves most calls."""

    def __init__(self, parameters: dict[str, Tensor], member_count: int, beta1: float) -> None:
        super().__init__(parameters, member_count, beta1)
        sizes = [parameter.numel() // member_count for parameter in parameters.values()]
        self.gradient = next(iter(parameters.values())).new_zeros(member_count, sum(sizes))
        self.direction = torch.zeros_like(self.gradient)
        slices = zip(parameters.items(), self.direction.split(sizes, dim=1), strict=True)
        self.directions = {name: view.view(p.shape) for (name, p), view in slices}

    def compute_directions(self, gradients: Gradients) -> Gradients:
        rows = [gradients[name].reshape(self.member_count, -1) for name in self.directions]
        self.update_direction(torch.cat(rows, dim=1, out=self.gradient))
        return self.directions

    def update_direction(self, gradient: Tensor) -> None:
        raise NotImplementedError


class Momentum(FlatRule):
    """v = 0.9·v + gradient; direction = v"""

    def __init__(self, parameters: dict[str, Tensor], member_count: int, beta1: float) -> None:
        super().__init__(parameters, member_count, beta1)
        self.state = {"momentum_buffer": self.direction}

    def update_direction(self, gradient: Tensor) -> None:
        torch.add(gradient, self.direction, alpha=0.9, out=self.direction)


class Adam(FlatRule):
    """direction = m̂ / (√v̂ + ε), from moving averages m of the gradient and v of its square."""

    BETA2, EPSILON = 0.999, 1e-8

    def __init__(self, parameters: dict[str, Tensor], member_count: int, beta1: float) -> None:
        super().__init__(parameters, member_count, beta1)
        self.m, self.v = torch.zeros_like(self.gradient), torch.zeros_like(self.gradient)
        self.step = np.zeros(member_count)
        self.state = {"exp_avg": self.m, "exp_avg_sq": self.v, "step": torch.from_numpy(self.step)}

    def update_direction(self, gradient: Tensor) -> None:
        self.step.fill(t := self.step.item(0) + 1)
        self.m.lerp_(gradient, 1 - self.beta1)
        self.v.mul_(self.BETA2).addcmul_(gradient, gradient, value=1 - self.BETA2)
        # Both averages start at 0. Dividing by 1 − βᵗ removes that bias: m̂ = m / c₁, √v̂ = √v / c₂.
        c1, c2 = 1 - self.beta1**t, (1 - self.BETA2**t) ** 0.5
        denominator = torch.sqrt(self.v, out=self.direction).add_(self.EPSILON * c2)
        torch.div(self.m, denominator, out=self.direction).mul_(c2 / c1)


UPDATE_RULES = {"sgd": GradientDescent, "momentum": Momentum, "adam": Adam}
