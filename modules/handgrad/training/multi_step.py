"""The training loop.

These models are so small that one Trainer step costs as much as 15 updates. So one step runs all
the updates between two log points, like `steps_per_execution` in Keras.
"""

from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import Any

import torch
from torch import Tensor

from handgrad.callbacks.divergence import has_exploded
from handgrad.callbacks.members import Status
from handgrad.data.datamodule import TabularDataModule
from handgrad.gradcheck.agreement import compute_norms
from handgrad.models import GradientModel
from handgrad.training.batches import Batches
from handgrad.training.module import MAX_CURVE_SAMPLES, TrainingModule
from handgrad.training.record import Training
from handgrad.training.schedules import compute_lr_factor
from handgrad.training.tracing import trace_function
from handgrad.training.update_rules import UPDATE_RULES

MAX_STEP_SECONDS = 0.2  # so that saving, progress and Ctrl-C stay prompt
MAX_FINAL_GROWTH = 1e3  # a final loss above this many times the initial one has diverged
MIN_CURVE_SAMPLES = 250
MAX_SMALL_MODEL_SIZE = 200  # up to this many parameters, every log point keeps a snapshot
MAX_SNAPSHOT_VALUES = 20_000_000


class MultiStepModule(TrainingModule):
    """Gradient descent on `trainings[0].model`, with `steps_per_execution` updates in a step."""

    def __init__(self, trainings: Sequence[Training], steps_per_execution: int) -> None:
        super().__init__(trainings)
        self.steps_per_execution, self.max_step_seconds = steps_per_execution, MAX_STEP_SECONDS
        self.total_updates = self.lead.planned_updates or 0
        self.updates_per_epoch = self.lead.updates_per_epoch
        self.has_user_code = self.settings.has_user_code
        self.is_stateful = self.model.needs_before_update or self.has_user_code  # as with dropout
        for training in trainings:
            if "last_weights" in training.state:  # early stopping had restored the best weights
                training.model.load_state_dict(training.state.pop("last_weights"))

    def training_step(self, batches: Batches, step_index: int) -> None:
        # The first step only logs the starting point.
        stop = self.get_next_stop() if step_index or self.current_epoch else self.updates
        deadline = monotonic() + self.max_step_seconds
        updates = self.updates

        with torch.inference_mode(self.lead.gradient == "manual"):  # autograd is off
            for x, y in batches.iterate(updates, stop):
                if self.is_stateful:
                    self.prepare_update(x, updates)
                self.update_parameters(x, y, self.get_lr(updates))
                updates += 1
                if monotonic() > deadline:
                    break

        self.updates = updates
        self.evaluate_step(batches)

    def update_parameters(self, x: Tensor, y: Tensor, lr: float) -> None:
        gradients = self.compute_gradients(x, y)
        directions = self.rule.compute_directions(gradients)
        for name, parameter in self.parameter_data.items():
            parameter.sub_(directions[name], alpha=lr)  # W -= lr * gradient

    @torch.no_grad()
    def prepare_update(self, x: Tensor, updates: int) -> None:
        """Seed the update from its index, so that a resumed run draws the same random numbers."""
        seed = hash((self.settings.seed, updates))
        if self.has_user_code:
            torch.default_generator.manual_seed(seed)
        self.model.before_update(x, seed)

    def get_lr(self, updates: int) -> float:
        return self.settings.lr * self.get_lr_factor(updates)

    def get_lr_factor(self, updates: int) -> float:
        return compute_lr_factor(self.settings, updates // self.updates_per_epoch)

    def get_next_stop(self) -> int:
        """Return the update count of the next log point or early-stopping check."""
        intervals = [self.steps_per_execution]
        intervals += [self.updates_per_epoch] if self.settings.patience else []
        return min(self.total_updates, *((self.updates // n + 1) * n for n in intervals))

    def on_train_start(self) -> None:
        self.model.train()
        self.model.set_seed(self.settings.seed)
        parameters = self.model.get_trainable_parameters()
        self.parameter_data = {name: parameter.detach() for name, parameter in parameters.items()}
        self.rule = UPDATE_RULES[self.settings.optimizer](
            self.parameter_data, self.member_count, self.model.adam_beta1
        )
        for index, training in enumerate(self.trainings):
            saved = training.state.get("optimizer", {})
            # Views of the live state, so that a checkpoint between steps is current.
            training.state["optimizer"] = {k: v[index] for k, v in self.rule.state.items()}
            for name, value in saved.items():
                training.state["optimizer"][name].copy_(value)
        self.curve_samples = {part: self.select_curve_samples(part) for part in self.parts}
        self.reference_batch = self.curve_samples["train"][0][:2]
        self.snapshot_interval = self.compute_snapshot_interval()

    def on_train_epoch_start(self) -> None:
        """A user's callback may change the model between epochs, so each epoch is traced again."""
        vars(self).pop("update_parameters", None)
        self.compute_gradients = self.model.get_update_function()
        if self.is_traceable():
            self.trace_update()

    def trace_update(self) -> None:
        if self.settings.optimizer == "sgd":
            self.update_parameters = trace_function(self.update_parameters)  # type: ignore[method-assign]
        else:  # recording a rule with state would advance that state
            self.compute_gradients = trace_function(self.compute_gradients)

    def is_traceable(self) -> bool:
        """A trace would skip the Python side effects of a stateful layer or a hook."""
        if self.lead.gradient != "manual" or self.is_stateful:
            return False
        has_hooks = any(m._forward_hooks or m._forward_pre_hooks for m in self.model.modules())
        return self.model.is_vectorizable and not has_hooks

    # The rest measures and records.

    def select_curve_samples(self, part: str) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Return (x, y, labels) in chunks. Evaluation must not take longer than the updates."""
        count = MAX_CURVE_SAMPLES
        if self.updates_per_epoch > 1:
            budget = self.steps_per_execution * self.lead.batch_size // 20
            count = min(count, max(budget, MIN_CURVE_SAMPLES if part == "train" else 1000))
        if part == "val" and self.settings.patience:
            count = MAX_CURVE_SAMPLES
        batches: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        x, labels = batches.stack_samples(partial(TabularDataModule.rows, part=part, at_most=count))
        tensors = x, batches.convert_labels(x, labels), labels
        return list(zip(*(t.split(self.lead.chunk_size, dim=-2) for t in tensors), strict=True))

    def evaluate_step(self, batches: Batches) -> None:
        self.progress = self.updates / self.total_updates if self.total_updates else 1
        is_due = self.updates % self.steps_per_execution == 0 or self.progress >= 1
        self.start_log_point(is_due, self.updates % self.updates_per_epoch == 0)
        if is_due:
            self.log_curves(
                self.parts if self.lead.is_logged or self.settings.patience else ["train"]
            )
            x, y = next(batches.iterate(self.updates, self.updates + 1))
            # A mini-batch is copied: autograd rejects a tensor from inference mode, and a user's
            # `gradients` may modify the batch before its update.
            self.next_batch = (x.clone(), y.clone()) if self.updates_per_epoch > 1 else (x, y)
            if self.lead.is_logged:
                self.log_gradient_norms()
        elif self.is_epoch_end and self.settings.patience:
            self.log_curves(["val"])

    @torch.inference_mode()
    def log_curves(self, parts: Sequence[str]) -> None:
        if self.is_stateful:  # switching modes costs an update's time
            self.model.eval()
        for part in parts:
            chunks = self.curve_samples[part]
            results = [self.evaluate_batch(*chunk, part == "train") for chunk in chunks]
            self.log_split(
                part, results[0] if len(chunks) == 1 else _combine_chunk_metrics(results, chunks)
            )
        if self.is_stateful:
            self.model.train()

    def evaluate_batch(
        self, x: Tensor, y: Tensor, labels: Tensor, adds_penalty: bool
    ) -> dict[str, Tensor]:
        return evaluate_batch(self.model, x, y, labels, adds_penalty)

    def log_gradient_norms(self) -> None:
        if self.lead.gradient == "manual":
            with torch.inference_mode():
                gradients = self.model.gradients(*self.next_batch)
        else:
            gradients = self.model.compute_autograd_gradients(*self.next_batch)
        trainable = {f"gradient_norm/{name}": gradients[name] for name in self.parameter_data}
        norms = compute_norms(trainable, self.member_count).squeeze(1)
        self.log_dict(dict(zip(trainable, norms.unbind(), strict=True)))

    def on_train_batch_end(self, *arguments: Any) -> None:
        if self.stop_requests and not self.is_log_point:  # a member's last point is complete
            self.log_curves(["train"])
        super().on_train_batch_end()

    def record_point(self, index: int, point: dict[str, float]) -> None:
        training = self.trainings[index]
        super().record_point(
            index, point | {"lr": training.settings.lr * self.get_lr_factor(self.updates)}
        )
        is_last = self.progress >= 1 or index in self.stop_requests
        if self.snapshot_interval and (is_last or self.updates % self.snapshot_interval == 0):
            training.snapshots[self.updates] = self.copy_weights(index)

    def compute_snapshot_interval(self) -> int | None:
        """A small model keeps every log point; a larger one ten, and none in a sweep."""
        size = self.lead.parameter_count
        if not self.lead.is_logged or size <= MAX_SMALL_MODEL_SIZE:
            return self.steps_per_execution if self.lead.is_logged else None
        if self.lead.is_swept or 10 * size > MAX_SNAPSHOT_VALUES:
            return None
        return (self.total_updates // self.steps_per_execution // 9 + 1) * self.steps_per_execution

    def copy_weights(self, index: int) -> dict[str, Tensor]:
        return self.model.copy_weights()

    def finish_member(self, index: int, status: Status) -> None:
        training = self.trainings[index]
        if self.progress >= 1 and _has_diverged_at_end(training):
            status = "diverged"
        super().finish_member(index, status)
        state = training.state
        state["optimizer"] = {k: v.to("cpu", copy=True) for k, v in state["optimizer"].items()}
        if status != "diverged" and "best" in state:
            state["last_weights"] = training.model.copy_weights()
            training.model.load_state_dict(state["best"]["weights"])


def evaluate_batch(
    model: GradientModel, x: Tensor, y: Tensor, labels: Tensor, adds_penalty: bool
) -> dict[str, Tensor]:
    metrics = model.compute_batch_metrics(x, y, labels)
    return metrics | {"loss": metrics["loss"] + model.penalty()} if adds_penalty else metrics


def _combine_chunk_metrics(
    results: list[dict[str, Tensor]], chunks: list[Any]
) -> dict[str, Tensor]:
    """Combine the metrics of chunks: RMSE and R² through the mean squared error."""
    counts = [x.shape[-2] for x, _, _ in chunks]

    def compute_mean(name: str, power: int = 1) -> Any:
        return sum(r[name] ** power * n for r, n in zip(results, counts, strict=True)) / sum(counts)

    metrics = {name: compute_mean(name) for name in results[0]}
    if "rmse" in metrics:
        variance = torch.cat([labels for _, _, labels in chunks], -2).var((-2, -1), correction=0)
        mse = compute_mean("rmse", 2)
        metrics |= {"rmse": mse.sqrt(), "r2": 1 - mse / variance}
    return metrics


def _has_diverged_at_end(training: Training) -> bool:
    first, last = (training.history[updates]["train/loss"] for updates in (0, training.updates))
    if has_exploded(last, max(first, training.preprocessor.target_scale**2), MAX_FINAL_GROWTH):
        return True
    settings = training.settings
    if last <= first or settings.schedule != "constant" or training.updates_per_epoch > 1:
        return False
    # Just above the stable learning rate, the loss grows slowly but without bound.
    limit = training.model.compute_stable_lr(settings, training.data)
    return limit is not None and settings.lr > limit
