"""The SVM from its dual problem: f(x) = Σᵢ αᵢ·yᵢ·k(x, xᵢ) + b, over the support vectors xᵢ."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from handgrad.config import GRADIENT_MODES, Settings
from handgrad.data.datamodule import Samples, TabularDataModule
from handgrad.errors import UsageError
from handgrad.i18n import translate
from handgrad.models.base import find_top_class
from handgrad.models.kernels import (
    KERNELS,
    MAX_KERNEL_SAMPLES,
    check_sample_count,
    compute_gamma,
    compute_kernel,
)
from handgrad.models.one_vs_one import OneVsOneDual
from handgrad.models.smo import ROUND_UPDATES, TOLERANCE
from handgrad.models.solver_model import SolverModel, SolverStep
from handgrad.models.svm_settings import (
    DUAL_SETTINGS,
    PRIMAL_SETTINGS,
    SVMDefaults,
    explain_unused_by_kernel,
)

MAX_UPDATES = 200_000  # for each pair of classes
MAX_STEP_WORK = 50_000_000  # updates × variables between two chances to save: about 0.5 s
MAX_SMALL_KERNEL_VALUES = 500_000  # a larger kernel matrix gets fewer log points
MAX_CHUNK_VALUES = 4_000_000


class DualSVM(SolverModel):
    """Each pair of classes has its own classifier (one-vs-one), and the classifiers vote.

    Args:
        features: The number of input columns.
        classes: The number of classes.
        kernel: "linear", "poly" or "rbf".
        C: The penalty for a margin violation.
        gamma: The coefficient of the poly and rbf kernels, or "scale" for 1/(features · var(x)).
        degree: The poly kernel's exponent.
        coef0: The constant inside the poly kernel.
        **options: The arguments of `Model`.

    Attributes:
        support_vectors: The training samples with some α > 0, (n, features), ordered by class.
        support_indices, support_labels: Their indices among the training samples, and classes.
        alpha: Their multipliers against each other class, (n, classes).
        W, b: (features, pairs) for a linear kernel, and (pairs,). The pairs are (0, 1), (0, 2),
            ..., and a positive value means the second class.
    """

    name = "svm"
    tasks = ("two classes", "many classes")
    supported_settings = DUAL_SETTINGS
    defaults = SVMDefaults
    overfitting_setting = "C"

    def __init__(
        self,
        features: int,
        classes: int = 2,
        kernel: str = "rbf",
        C: float = 1.0,
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        **options: Any,
    ) -> None:
        if kernel not in KERNELS or not C > 0:
            raise ValueError(f"kernel must be in {KERNELS} and C above 0, not {kernel!r} and {C}")
        super().__init__(outputs=1 if classes == 2 else classes, classes=classes, **options)
        self.save_hyperparameters()
        self.features, self.C = features, C
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.is_linear = kernel == "linear"  # type: ignore[misc]
        self.register_buffer("pairs", torch.triu_indices(classes, classes, 1), persistent=False)
        self.register_load_state_dict_pre_hook(resize_buffers)
        self.double()  # f is a sum of large terms of both signs
        self.reset()

    @property
    def max_monitored_samples(self) -> int:
        return MAX_KERNEL_SAMPLES  # the kernel matrix covers all training samples

    def reset(self) -> None:
        pair_count = self.pairs.shape[1]
        shapes = {"support_vectors": (0, self.features), "alpha": (0, self.classes)}
        shapes |= {"W": (self.features * self.is_linear, pair_count)}
        for name, shape in shapes.items():
            self._store(**{name: torch.zeros(shape)})
        self._store(b=torch.zeros(pair_count), center=torch.zeros(self.features))
        self._store(support_indices=torch.arange(0), support_labels=torch.arange(0))
        self._store(resolved_gamma=torch.tensor(1.0), weight_penalty=torch.tensor(0.0))
        self._store(updates=torch.tensor(0))

    def compute_kernel(self, u: Tensor, v: Tensor) -> Tensor:
        gamma = float(self.resolved_gamma)
        return compute_kernel(u, v, self.kernel, gamma, self.degree, self.coef0)

    def compute_decisions(self, x: Tensor) -> Iterator[Tensor]:
        """Yield f of each pair's classifier, (chunk, pairs), for consecutive chunks of x."""
        x = x.to(self.dtype)
        if self.is_linear:
            for chunk in x.split(1 + MAX_CHUNK_VALUES // self.classes**2):
                yield chunk @ self.W + self.b
            return
        vectors = self.support_vectors - self.center
        for chunk in x.split(1 + MAX_CHUNK_VALUES // (1 + len(vectors))):
            kernel = self.compute_kernel(chunk - self.center, vectors)
            for sums in self._sum_by_pair(kernel, self.alpha, self.support_labels):
                yield sums + self.b

    def _sum_by_pair(self, values: Tensor, alpha: Tensor, labels: Tensor) -> Iterator[Tensor]:
        """Yield Σᵢ αᵢ·yᵢ·values[:, i] for each pair, in chunks. `labels` is in ascending order."""
        counts = labels.bincount(minlength=self.classes).tolist()
        first, second = self.pairs.to(values.device)
        for chunk in values.split(1 + MAX_CHUNK_VALUES // self.classes**2):
            blocks = zip(chunk.split(counts, dim=1), alpha.split(counts), strict=True)
            sums = torch.stack([(block @ a).T for block, a in blocks])  # (classes, classes, chunk)
            yield (sums[second, first] - sums[first, second]).T

    def forward(self, x: Tensor) -> Tensor:
        """Return f, (m, 1), for two classes, and otherwise each class's votes, (m, classes)."""
        return torch.cat([self.count_votes(f) for f in self.compute_decisions(x)])

    def count_votes(self, f: Tensor) -> Tensor:
        """(m, pairs) → (m, outputs). A tie goes to the first class, as in scikit-learn."""
        if self.classes == 2:
            return f
        first, second = self.pairs.to(f.device)
        zeros, wins = f.new_zeros(self.classes, len(f)), (f.T > 0).to(f.dtype)
        votes = zeros.index_add(0, second, wins).index_add(0, first, 1 - wins).T
        total = zeros.index_add(0, second, f.T).index_add(0, first, -f.T).T
        # Less than one vote in all: it orders equal votes by class, and a class's samples by Σf.
        confidence = nn.functional.softsign(total) / 3 - torch.arange(self.classes, device=f.device)
        return votes + confidence / (self.classes + 1)

    def compute_margins(self, f: Tensor, labels: Tensor) -> Tensor:
        """(m, pairs): y·f, and ∞ for the pairs without the sample's class."""
        is_first, is_second = labels[:, None] == self.pairs.to(f.device)[:, None]
        return torch.where(is_second, f, torch.where(is_first, -f, torch.inf))

    def compute_cost(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The cost is the hinge loss max(0, 1 − y·f): the sum over pairs, and the mean over x."""
        return self._evaluate_decisions(self.compute_decisions(x), y)

    def _evaluate_decisions(self, chunks: Iterator[Tensor], y: Tensor) -> tuple[Tensor, Tensor]:
        scores, losses, labels = [], [], find_top_class(y)
        for f in chunks:
            scores.append(self.count_votes(f))
            losses.append(
                (1 - self.compute_margins(f, labels[: len(f)].to(f.device))).relu().sum(1)
            )
            labels = labels[len(f) :]
        hinge = torch.cat(losses)[:, None].to(self.device)
        return torch.cat(scores), self.apply_class_weights(hinge, y.to(self.device)).mean()

    def penalty(self) -> Tensor:
        """‖W‖² / (2·C·m), summed over the pairs."""
        return self.weight_penalty

    def is_support_vector(self, x: Tensor, y: Tensor) -> Tensor:
        """(m,): whether each sample is on or inside a margin, y·f ≤ 1."""
        margins = self.compute_margins(
            torch.cat(list(self.compute_decisions(x))), find_top_class(y)
        )
        return (margins <= 1 + 2 * TOLERANCE).any(dim=1)

    def solve(
        self, x: Tensor, labels: Tensor, settings: Settings, monitored: Mapping[str, Samples]
    ) -> Iterator[SolverStep]:
        check_sample_count(len(x))
        x = x.detach().to("cpu", torch.float64)
        labels, order = labels.to("cpu", torch.int64).sort(stable=True)
        # Only the poly kernel depends on the origin. Centering avoids cancellation in the others.
        center = x.mean(0) * (self.kernel != "poly")
        gamma = torch.tensor(compute_gamma(self.gamma, x), dtype=torch.float64)
        self._store(center=center, resolved_gamma=gamma)
        centered = x[order].sub_(center)
        dual = self._create_dual(self.compute_kernel(centered, centered), labels, order)
        # The training samples use the kernel matrix itself, and then return to their own order.
        kernels = {
            part: dual.gram
            if part == "train"
            else self.compute_kernel(samples.x - center, centered)
            for part, samples in monitored.items()
        }
        targets = {part: self.targets(samples.labels) for part, samples in monitored.items()}
        targets["train"] = self.targets(labels)

        updates, progress = int(self.updates), 0.0
        steps = schedule_steps(len(x), self.classes, is_logged="train" in monitored)
        for stop, is_log_point in (step for step in steps if step[0] >= updates):
            updates, metrics = dual.optimize(updates, stop), {}
            if settings.gradient == "both":
                metrics["gradient_error/alpha"] = dual.compute_gradient_error()
            # Recomputed, so that rounding errors do not accumulate and resuming changes nothing.
            if settings.gradient == "autograd":
                dual.gradient = dual.compute_autograd_gradient()
            elif updates:
                dual.gradient = dual.compute_gradient()
            b, violations = dual.evaluate_problems()
            violation = max(violations.max(), TOLERANCE)
            progress = 1 if stop == MAX_UPDATES else max(progress, estimate_progress(violation))
            self._store_solution(dual, b, x, order, updates)
            is_log_point, scores, costs = is_log_point or progress == 1, {}, {}
            for part, kernel in kernels.items() if is_log_point else ():
                chunks = (f + b for f in self._sum_by_pair(kernel, dual.alpha, dual.labels))
                scores[part], costs[part] = self._evaluate_decisions(chunks, targets[part])
            if "train" in scores:
                scores["train"] = scores["train"][order.argsort()]
            # Divided by C·m, the dual objective rises to the minimum of train/loss.
            metrics["dual/objective"] = dual.alpha.sum() / (self.C * len(x)) - float(self.penalty())
            metrics["dual/violation"] = torch.tensor(violations.max())
            if stop == MAX_UPDATES and violation > TOLERANCE:
                message = translate(
                    "SMO has not converged after {count:,} updates. Use scale=standard, or a "
                    "smaller C= or gamma=.",
                    count=MAX_UPDATES,
                )
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            yield SolverStep(updates, progress, scores, costs, metrics, is_log_point)
            if progress == 1:
                return

    def _create_dual(self, gram: Tensor, labels: Tensor, order: Tensor) -> OneVsOneDual:
        if not gram.sum().abs() < torch.finfo(self.dtype).max:
            raise UsageError(
                "The kernel's values are not finite. Use scale=standard, or a smaller gamma= or "
                "degree=."
            )
        weights = torch.ones(self.classes) if self.class_weights is None else self.class_weights
        bounds = self.C * weights.to("cpu", torch.float64)[labels]
        alpha = gram.new_zeros(len(gram), self.classes)
        alpha[self.support_indices.cpu()] = self.alpha.to(alpha)
        return OneVsOneDual(gram, labels, bounds, alpha[order].minimum(bounds[:, None]))

    def _store_solution(
        self, dual: OneVsOneDual, b: Tensor, x: Tensor, order: Tensor, updates: int
    ) -> None:
        is_support = dual.alpha.any(dim=1)
        indices, alpha, labels = order[is_support], dual.alpha[is_support], dual.labels[is_support]
        vectors = x[indices]
        if self.is_linear:  # W = Σᵢ αᵢ·yᵢ·xᵢ
            center = x.mean(0)
            W = torch.cat(list(self._sum_by_pair((vectors - center).T, alpha, labels)))
            self._store(W=W)
            b = b - center @ W
        squared_norm = (dual.alpha * (1 - dual.gradient)).sum()
        self._store(support_vectors=vectors, support_indices=indices, support_labels=labels)
        self._store(alpha=alpha, b=b, weight_penalty=squared_norm / (2 * self.C * len(x)))
        self._store(updates=torch.tensor(updates))

    def _store(self, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            dtype = self.dtype if tensor.is_floating_point() else tensor.dtype
            self.register_buffer(name, tensor.to(self.device, dtype))

    @classmethod
    def explain_unsupported(cls, name: str, settings: Settings) -> str | None:
        if name in PRIMAL_SETTINGS - DUAL_SETTINGS:
            return translate("{name}= is not supported with solver=smo.", name=name)
        return explain_unused_by_kernel(name, settings) or super().explain_unsupported(
            name, settings
        )

    @classmethod
    def get_arguments(cls, settings: Settings, data: TabularDataModule) -> dict[str, Any]:
        if settings.gradient not in GRADIENT_MODES:
            raise UsageError("Your own gradient= needs solver=descent.")
        check_sample_count(len(data.dataset.y) if settings.refit else len(data.split.train))
        arguments = settings.model_dump(include={"kernel", "C", "gamma", "degree", "coef0"})
        return super().get_arguments(settings, data) | arguments | {"classes": data.class_count}


def resize_buffers(model: DualSVM, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Before loading, allocate the saved number of support vectors."""
    for name in ("support_vectors", "support_indices", "support_labels", "alpha"):
        if (saved := state.get(prefix + name)) is not None:
            buffer = model.get_buffer(name)
            model.register_buffer(name, buffer.new_empty(len(saved), *buffer.shape[1:]))


def schedule_steps(
    sample_count: int, class_count: int, is_logged: bool
) -> Iterator[tuple[int, bool]]:
    """Yield the update count at which each step ends, and whether that is a log point."""
    is_small = sample_count**2 <= MAX_SMALL_KERNEL_VALUES
    variable_count = sample_count * (class_count - 1)
    max_length = max(ROUND_UPDATES, MAX_STEP_WORK // (variable_count + 5000))
    stop, log_point = 0, 0 if is_logged else MAX_UPDATES
    while stop < MAX_UPDATES:
        stop = min(log_point, stop + max_length, MAX_UPDATES)
        yield stop, stop == log_point
        if stop == log_point:
            log_point = math.ceil(1.4 * stop) + 1 if is_small else max(4 * stop, ROUND_UPDATES)


def estimate_progress(violation: float) -> float:
    """The violation starts at 2, and falls about geometrically. At the tolerance, this is 1."""
    return 1 - math.log(violation / TOLERANCE) / math.log(2 / TOLERANCE)
