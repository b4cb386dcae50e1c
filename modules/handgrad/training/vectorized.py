"""Several models of one architecture, trained as one.

Each tensor gains a leading axis with a slice for each member, and `torch.vmap` runs the model's
own methods over that axis.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from handgrad.callbacks.members import Status
from handgrad.models import GradientModel, Gradients
from handgrad.models.gradient_model import differentiate
from handgrad.training.module import MAX_CURVE_SAMPLES
from handgrad.training.multi_step import MultiStepModule, evaluate_batch
from handgrad.training.record import Training
from handgrad.training.tracing import trace_function

MIN_GROUP_SIZE = 5  # below this, vmap costs more than it saves
MIN_TRACED_UPDATES = 600  # fewer do not save the time that tracing vmap takes
MAX_GROUP_SIZE = 256
MAX_GROUP_VALUES = 30_000_000
MEMBER_SETTINGS = {"lr", "l2", "C", "init", "init_bias", "seed"}  # members may differ in these


class VectorizedModels:
    """A copy of `models[0]` runs each method on the stacked tensors of all `models`."""

    def __init__(self, models: Sequence[GradientModel], device: torch.device) -> None:
        self.template = copy.deepcopy(models[0]).to(device)
        self.tensors: dict[str, Tensor] = {}
        members = [_get_tensors(model) for model in models]
        for name, first in members[0].items():
            stacked = torch.stack([member[name].detach() for member in members]).to(device)
            for member, view in zip(members, stacked, strict=True):
                member[name].data = view  # each model follows its slice
            self.tensors[name] = stacked.detach().requires_grad_(first.requires_grad)
        paths = (name.rpartition(".") for name in self.tensors)
        self._slots = [(vars(self.template.get_submodule(path)), name) for path, _, name in paths]
        self.gradients = self.vectorize(type(self.template).gradients)
        self._objectives = self.vectorize(type(self.template).objective)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.template, name)

    def bind_parameters(self, tensors: Iterable[Tensor]) -> None:
        """Like `torch.func.functional_call`, which costs more than a small update."""
        for (attributes, name), tensor in zip(self._slots, tensors, strict=True):
            attributes[name] = tensor

    def vectorize(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Convert method(model, *inputs, **options) to a function that serves all members."""
        count = len(self.tensors)

        @partial(torch.vmap, randomness="same")
        def run_member(*tensors: Tensor, shared: Sequence[Tensor], **options: Any) -> Any:
            self.bind_parameters(tensors[:count])
            return method(self.template, *tensors[count:], *shared, **options)

        def run_members(*inputs: Tensor, **options: Any) -> Any:
            # vmap passes a keyword argument on unchanged, so all members get the same samples.
            stacked, shared = (inputs, ()) if inputs[0].dim() == 3 else ((), inputs)
            return run_member(*self.tensors.values(), *stacked, shared=shared, **options)

        return run_members

    def get_trainable_parameters(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.tensors.items() if tensor.requires_grad}

    def compute_autograd_gradients(self, x: Tensor, y: Tensor) -> Gradients:
        # No member's objective depends on another's parameters, so their sum serves all.
        return differentiate(self._objectives(x, y).sum(), self.get_trainable_parameters())

    def get_update_function(self) -> Callable[[Tensor, Tensor], Gradients]:
        return self.gradients if self.gradient == "manual" else self.compute_autograd_gradients

    def before_update(self, x: Tensor, seed: int) -> None:
        # vmap needs a tensor to return.
        self.vectorize(lambda model, x: model.before_update(x, seed) or x)(x)


class VectorizedModule(MultiStepModule):
    """The same loop, with one learning rate for each member."""

    def __init__(self, trainings: Sequence[Training], steps_per_execution: int) -> None:
        super().__init__(trainings, steps_per_execution)
        del self.model
        models: Any = [training.model for training in trainings]
        device = torch.device(self.settings.device)
        self.model = VectorizedModels(models, device)
        self._evaluate = self.model.vectorize(evaluate_batch)
        lrs = torch.tensor(
            [t.settings.lr for t in trainings], dtype=self.model.dtype, device=device
        )
        parameters = self.model.get_trainable_parameters().items()
        self.lrs = {name: lrs.view(-1, *[1] * (p.dim() - 1)) for name, p in parameters}

    def get_lr(self, updates: int) -> float:
        """Return the schedule's factor, which multiplies each member's own learning rate."""
        return self.get_lr_factor(updates)

    def update_parameters(self, x: Tensor, y: Tensor, lr: float) -> None:
        directions = self.rule.compute_directions(self.compute_gradients(x, y))
        for name, parameter in self.parameter_data.items():
            parameter.addcmul_(directions[name], self.lrs[name], value=-lr)

    def trace_update(self) -> None:
        if self.total_updates - self.updates >= MIN_TRACED_UPDATES:
            self.compute_gradients = trace_function(self.compute_gradients, uses_vmap=True)

    def evaluate_batch(
        self, x: Tensor, y: Tensor, labels: Tensor, adds_penalty: bool
    ) -> dict[str, Tensor]:
        return self._evaluate(x, y, labels, adds_penalty=adds_penalty)

    def copy_weights(self, index: int) -> dict[str, Tensor]:
        return self.trainings[index].model.copy_weights()

    def finish_member(self, index: int, status: Status) -> None:
        for tensor in _get_tensors(self.trainings[index].model).values():
            tensor.data = tensor.data.clone()  # later updates of the stack no longer change it
        super().finish_member(index, status)


def group_trainings(trainings: Iterable[Training]) -> Iterator[list[Training]]:
    """Yield the groups that train together, each as soon as it is full. `trainings` may be lazy."""
    pending: dict[Any, list[Training]] = {}
    for training in trainings:
        if (capacity := _compute_capacity(training)) < MIN_GROUP_SIZE:
            yield [training]
            continue
        group = pending.setdefault(key := _get_group_key(training), [])
        group.append(training)
        if len(group) >= capacity:
            yield pending.pop(key)
    for group in pending.values():
        yield from [group] if len(group) >= MIN_GROUP_SIZE else ([member] for member in group)


def _get_group_key(training: Training) -> tuple[Any, ...]:
    settings, split = training.settings, training.data.split
    shared = tuple(value for name, value in vars(settings).items() if name not in MEMBER_SETTINGS)
    mask_seed = settings.seed if settings.dropout else None  # a group draws one dropout mask
    sizes = (len(split.train), len(split.val), training.preprocessor.width)
    return (shared, sizes, mask_seed, bool(settings.l2), training.gradient, training.updates)


def _compute_capacity(training: Training) -> int:
    """Return how many members of this size fit in one group."""
    model, data = training.model, training.data
    # A user's code may branch on a tensor's value, which vmap does not support.
    has_user_code = training.settings.has_user_code
    if has_user_code or data.is_lazy or not (model.has_gradient and model.is_vectorizable):
        return 1
    sample_count = data.training_sample_count + len(data.split.val)
    batch_size = max(training.batch_size, min(sample_count, MAX_CURVE_SAMPLES))
    values = 6 * training.parameter_count
    values += training.activation_count * batch_size + sample_count * data.feature_count
    return min(MAX_GROUP_SIZE, MAX_GROUP_VALUES // values)


def _get_tensors(model: nn.Module) -> dict[str, Tensor]:
    return dict(chain(model.named_parameters(), model.named_buffers()))
