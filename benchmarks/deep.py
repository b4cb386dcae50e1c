"""The CNN, the recurrent networks and the GAN, beside the same updates in torch.nn.

handgrad's time is a whole `run` with logging on: preprocessing, curves, scores and the checkpoint.
torch.nn's time is only the updates, on tensors that are ready.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import handgrad
from benchmarks.measuring import Comparison, measure_seconds
from handgrad.data.text import Text


def compare(
    task: str, lecture: str, fit_reference: Callable[[Any], None], **settings: Any
) -> Comparison:
    """`fit_reference` receives a `Training`, for its samples and its settings."""
    options: dict[str, Any] = {"gradient": "manual", "plots": False, "quiet": True}
    options |= {"dtype": "float32", "optimizer": "adam", "lr": 0.002, **settings}
    run: Any = partial(handgrad.run, lecture, **options)
    training = run(epochs=0).trained
    training.settings = training.settings.model_copy(update={"epochs": settings["epochs"]})
    actual, reference = measure_seconds(run, partial(fit_reference, training), repeats=2)
    return Comparison(task, actual, "torch.nn", reference, at_least=1)


def iterate_batches(training: Any) -> Iterator[tuple[Tensor, Tensor]]:
    x, labels = (tensor.to(training.settings.device) for tensor in training.data.rows("train"))
    for _ in range(training.settings.epochs):
        for indices in torch.randperm(len(x), device=x.device).split(training.batch_size):
            yield x[indices], labels[indices].long()


def fit_classifier(network: nn.Module, training: Any) -> None:
    network.to(training.settings.device, training.model.dtype)
    optimizer = torch.optim.Adam(network.parameters(), training.settings.lr)
    for x, labels in iterate_batches(training):
        optimizer.zero_grad()
        F.cross_entropy(network(x).flatten(0, -2), labels.flatten()).backward()
        if training.settings.clip:
            nn.utils.clip_grad_norm_(network.parameters(), training.settings.clip)
        optimizer.step()
    network.cpu()  # waits for a GPU's queued updates


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.branch = nn.Sequential(first, nn.ReLU(), second)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.branch(x), alpha=0.5)


class Inception(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        width = channels // 4
        reduce = partial(nn.Conv2d, channels, width, 1)
        wide = (nn.Conv2d(width, width, size, padding="same") for size in (3, 5))
        self.branches = nn.ModuleList([reduce()])
        self.branches.extend(nn.Sequential(reduce(), nn.ReLU(), layer) for layer in wide)
        self.branches.append(nn.Sequential(nn.MaxPool2d(3, 1, 1), reduce()))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], dim=1)


def fit_cnn(training: Any) -> None:
    model = training.model
    network = nn.Sequential(nn.Unflatten(1, (model.channels, *model.image)))
    for channels, filters in pairwise([model.channels, *model.filters]):
        convolution = nn.Conv2d(channels, filters, 3, padding=1)
        network.extend([convolution, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()])
        if block_class := {"residual": Residual, "inception": Inception}.get(model.block):
            network.extend([block_class(filters), nn.ReLU()])
    network.extend([nn.Flatten(), nn.LazyLinear(64), nn.ReLU(), nn.Linear(64, model.outputs)])
    network(torch.zeros(1, training.data.feature_count))  # sets the lazy layer's size
    fit_classifier(network, training)


def compare_cnn(device: str = "cpu") -> Iterator[Comparison]:
    digits = handgrad.dataset("mnist_5k")
    generator = np.random.default_rng(0)
    color = generator.integers(256, size=(2000, 25, 37, 3), dtype=np.uint8), np.arange(2000) % 4
    common: dict[str, Any] = {"filters": "16x32", "hidden": 64, "batch": 50, "epochs": 5, "l2": 0}
    cases: dict[str, dict[str, Any]] = {
        "two convolutions on 28×28, batch 50": {},
        "the same with residual blocks": {"block": "residual", "epochs": 3},
        "the same with Inception blocks": {"block": "inception", "epochs": 3},
        "three convolutions on 25×37 RGB": {"data": color, "filters": "24x24x48", "batch": 20},
    }
    # A pair is never the lecture's own data, so its dropout and augmentation do not apply.
    common["data"] = digits.x.reshape(-1, 28, 28), digits.y.astype(int)
    for task, changes in cases.items():
        settings = common | changes
        settings["epochs"] *= 4 if device == "cuda" else 1  # for a similar duration
        yield compare(task, "16", fit_cnn, device=device, **settings)


def compare_gpu() -> Iterator[Comparison]:
    if torch.cuda.is_available():
        yield from compare_cnn("cuda")


class LanguageModel(nn.Module):
    def __init__(self, name: str, classes: int, units: int) -> None:
        super().__init__()
        self.recurrent = getattr(nn, name.upper())(classes, units, batch_first=True)
        self.head = nn.Linear(units, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        x = F.one_hot(tokens.long(), self.head.out_features).to(tokens.dtype)
        return self.head(self.recurrent(x)[0])


def fit_language_model(training: Any) -> None:
    model, units = training.model, int(training.settings.hidden)
    fit_classifier(LanguageModel(model.name, model.classes, units), training)


def compare_rnn() -> Iterator[Comparison]:
    for model, characters, units, length, dtype, epochs in [
        ("rnn", 60, 128, 32, "float32", 12),
        ("lstm", 60, 128, 32, "float32", 6),
        ("lstm", 60, 128, 32, "float64", 3),
        ("lstm", 800, 48, 70, "float32", 3),
    ]:
        codes = ord("가") + np.random.default_rng(0).integers(characters, size=50_000)
        settings = {"data": Text("".join(map(chr, codes))), "model": model, "hidden": units}
        settings |= {"sequence_length": length, "dtype": dtype, "epochs": epochs}
        task = f"{model}, {units} units, {length} steps, {characters} characters, {dtype}"
        yield compare(task, "17", fit_language_model, **settings)


def build_network(sizes: Sequence[int]) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def fit_gan(training: Any) -> None:
    options, features = training.model.hparams, training.data.feature_count
    G = build_network([options.noise, *options.hidden, features])
    D = build_network([features, *options.hidden, 1])
    G.extend([nn.Sigmoid()] if options.is_image else [])
    optimizers = [torch.optim.Adam(n.parameters(), options.lr, (0.0, 0.999)) for n in (G, D)]
    for x, _ in iterate_batches(training):
        fake = G(torch.randn(len(x), options.noise))
        for optimizer in optimizers:
            optimizer.zero_grad()
        F.softplus(-D(fake)).mean().backward(inputs=list(G.parameters()))
        (F.softplus(-D(x)).mean() + F.softplus(D(fake.detach())).mean()).backward()
        for optimizer in optimizers:
            optimizer.step()


def compare_gan() -> Iterator[Comparison]:
    yield compare("GAN, 64x64 on two columns", "18", fit_gan, epochs=200)
    yield compare("GAN, 256 on 28×28", "18", fit_gan, data="mnist_5k", hidden=256, epochs=8)
