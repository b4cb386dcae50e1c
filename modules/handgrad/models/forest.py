"""A random forest: the average of many trees, each grown on random samples and features."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handgrad.config import Settings
from handgrad.data.datamodule import Samples, TabularDataModule
from handgrad.data.threads import count_threads, map_in_threads
from handgrad.errors import UsageError
from handgrad.models.cart import Cart
from handgrad.models.nodes import Tree, add_predictions
from handgrad.models.solver_model import SolverStep
from handgrad.models.tree import TreeModel

MAX_GROUP_SAMPLES = 250_000  # samples × trees that one thread grows, between two chances to save
MAX_BLOCK_TREES = 100
MIN_THREAD_SAMPLES = 20_000  # samples × trees for each thread
MAX_EARLY_STOPPING_BLOCK_TREES = 10  # trees beyond the stopping point are wasted
MAX_MASK_VALUES = 4_000_000
MAX_SCORES = 2_000_000  # samples × classes; above it, evenly spaced samples are scored
LOG_POINT_COUNT = 10  # evenly spaced, besides `EARLY_LOG_POINTS`
EARLY_LOG_POINTS = (1, 2, 3, 5, 10, 30)  # the curves change most over the first trees


class RandomForest(TreeModel):
    """Each split tries √features features for classes, and all of them for regression.

    Class weights set each sample's probability in the bootstrap, as in scikit-learn.

    Args:
        seed: With a tree's index, it determines that tree's random draws.
        has_independent_samples: False for grouped or time-ordered samples. An out-of-bag sample
            then has correlated samples in the bag, so no out-of-bag metric is reported.
        shuffles_features: Whether to draw features as forests saved in format 1 did.
        features, classes, depth, criterion, **options: As in `TreeModel`.
    """

    name = "forest"
    supported_settings = TreeModel.supported_settings | {"trees", "patience"}
    duration_setting = "trees"

    def __init__(
        self,
        features: int,
        classes: int,
        depth: int | None = None,
        criterion: str | None = None,
        seed: int = 0,
        has_independent_samples: bool = True,
        shuffles_features: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(features, classes, depth, criterion, **options)
        self.seed, self.has_independent_samples = seed, has_independent_samples
        self.shuffles_features = shuffles_features

    @property
    def max_monitored_samples(self) -> int:
        """The final metrics reuse the scores of a whole split, which saves a second traversal."""
        return max(super().max_monitored_samples, MAX_SCORES // self.outputs)

    def draw_bootstraps(
        self, indices: Iterable[int], labels: np.ndarray
    ) -> tuple[np.ndarray, list[np.random.Generator]]:
        """Return how often each sample is drawn for each tree, (trees, m), and their generators.

        A generator is seeded with (seed, tree index), so a tree is the same whenever it is grown.
        """
        generators = [np.random.default_rng([self.seed, index]) for index in indices]
        count, probabilities = len(labels), self.compute_sample_probabilities(labels)
        draws = (generator.choice(count, count, p=probabilities) for generator in generators)
        return np.stack([np.bincount(drawn, minlength=count) for drawn in draws]), generators

    def grow(self, x: Tensor, y: Tensor, trees: int = 100) -> None:
        """Add trees until there are `trees`. x is (m, features), and y is (m, outputs)."""
        cart = self.create_cart(x, self.to_labels(x, y))
        while self.trees < trees:
            self.grow_block(cart, trees - self.trees)

    def grow_block(self, cart: Cart, max_count: int) -> None:
        """Add at most `max_count` trees. Each thread grows one group of them."""
        thread_count = min(
            max_count, count_threads(max_count * cart.sample_count, MIN_THREAD_SAMPLES)
        )
        group_size = 1 + MAX_GROUP_SAMPLES // cart.sample_count
        count = min(max_count, MAX_BLOCK_TREES, thread_count * group_size)
        candidate_count = math.isqrt(self.features) if self.classes else self.features

        def grow_trees(indices: np.ndarray) -> list[Tree]:
            weights, generators = self.draw_bootstraps(indices.tolist(), cart.y)
            return cart.grow(weights, candidate_count, generators, self.shuffles_features)

        groups = np.array_split(np.arange(self.trees, self.trees + count), thread_count)
        self.members += chain.from_iterable(map_in_threads(grow_trees, groups, thread_count))

    def solve(
        self, x: Tensor, labels: Tensor, settings: Settings, monitored: Mapping[str, Samples]
    ) -> Iterator[SolverStep]:
        """A resumed forest evaluates its earlier trees again, without growing them again."""
        cart, total, evaluated = self.create_cart(x, labels), settings.trees, 0
        inputs = {part: self.to_array(samples.x) for part, samples in monitored.items()}
        sums = {part: np.zeros((len(array), self.outputs)) for part, array in inputs.items()}
        interval = 1 if settings.patience else math.ceil(total / LOG_POINT_COUNT)
        max_block = MAX_EARLY_STOPPING_BLOCK_TREES if settings.patience else total
        for count in range(1, total + 1):
            if has_grown := count > self.trees:
                self.grow_block(cart, min(max_block, total - self.trees))
            is_log_point = count % interval == 0 or count in (*EARLY_LOG_POINTS, total)
            if count == total or (is_log_point and monitored):
                for part, array in inputs.items():
                    add_predictions(sums[part], self.members[evaluated:count], array)
                scores = {part: torch.from_numpy(sums[part] / count) for part in sums}
                evaluated = count
                yield SolverStep(count, count / total, scores)
            elif has_grown:
                yield SolverStep(count, count / total, is_log_point=False)

    def truncate(self, updates: int) -> None:
        del self.members[updates:]

    def predict_members(self, x: Tensor) -> Tensor:
        """(trees, m, outputs): each tree's own prediction for x, (m, features)."""
        outputs, array = np.zeros((self.trees, len(x), self.outputs)), self.to_array(x)
        for output, tree in zip(outputs, self.get_trees(), strict=True):
            add_predictions(output, [tree], array)
        return torch.from_numpy(outputs).to(self.device, self.dtype)

    def predict_out_of_bag(
        self, x: Tensor, labels: Tensor, stride: int = 1
    ) -> tuple[Tensor, Tensor]:
        """Predict each training sample with the trees whose bootstrap sample does not contain it.

        Returns:
            For x[::stride], the scores, (n, outputs), and whether there is such a tree, (n,).
        """
        trees, array = self.get_trees(), self.to_array(x[::stride])
        if len(x) != (count := int(trees[0].weight.sum())):
            raise UsageError("Pass the {count} training samples, in their order.", count=count)
        total, tree_counts = np.zeros((len(array), self.outputs)), np.zeros((len(array), 1))
        step = 1 + MAX_MASK_VALUES // count
        for start in range(0, len(trees), step):
            indices = range(len(trees))[start : start + step]
            is_out_of_bag = (
                self.draw_bootstraps(indices, labels.numpy(force=True))[0][:, ::stride] == 0
            )
            add_predictions(total, trees[start : start + step], array, is_out_of_bag)
            tree_counts[:, 0] += is_out_of_bag.sum(0)
        total /= tree_counts.clip(min=1)
        has_score = torch.from_numpy(tree_counts[:, 0] > 0)
        return torch.from_numpy(total).to(self.device, self.dtype), has_score.to(self.device)

    def get_extra_splits(self, x: Tensor, labels: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        # With class weights, a rare class is in nearly every bag, so its scores would be noise.
        if not self.has_independent_samples or self.class_weights is not None:
            return {}
        stride = math.ceil(len(x) * self.outputs / MAX_SCORES)
        scores, has_score = self.predict_out_of_bag(x, labels, stride)
        return {"oob": (scores[has_score], labels[::stride][has_score])} if has_score.any() else {}

    @classmethod
    def get_arguments(cls, settings: Settings, data: TabularDataModule) -> dict[str, Any]:
        is_independent = bool(settings.shuffle) and data.dataset.groups is None
        arguments = {"seed": settings.seed, "has_independent_samples": is_independent}
        return super().get_arguments(settings, data) | arguments
