"""The same training as people write it without handgrad, on the same dtype."""

import tempfile
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from sklearn.neural_network import MLPClassifier
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import Metric


def create_network(*widths: int) -> nn.Module:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1]).double()


def create_loader(x: Tensor, y: Tensor, batch: int) -> DataLoader:
    return DataLoader(TensorDataset(x, y), batch_size=batch, shuffle=True)


def run_plain_loop(
    model: nn.Module,
    cost: nn.Module,
    batches: Iterable[tuple[Tensor, Tensor]],
    lr: float,
    epochs: int,
) -> None:
    """With no logging at all."""
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    for _ in range(epochs):
        for x, y in batches:
            optimizer.zero_grad()
            cost(model(x), y).backward()
            optimizer.step()


class StockModule(LightningModule):
    def __init__(self, model: nn.Module, cost: nn.Module, accuracy: Metric, lr: float) -> None:
        super().__init__()
        self.model, self.cost, self.accuracy, self.lr = model, cost, accuracy, lr

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        scores = self.model(batch[0])
        loss = self.cost(scores, batch[1])
        self.log_dict({"loss": loss, "accuracy": self.accuracy(scores, batch[1])})
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=self.lr)


def run_stock_lightning(module: StockModule, batches: DataLoader, epochs: int) -> None:
    """With TensorBoard and torchmetrics, but spared its progress bar and checkpoints."""
    with tempfile.TemporaryDirectory() as directory:
        Trainer(
            accelerator="cpu",
            max_epochs=epochs,
            logger=TensorBoardLogger(directory),
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(module, batches)


def fit_mlp_classifier(
    x: np.ndarray,
    y: np.ndarray,
    lr: float,
    hidden: tuple[int, ...] = (25, 15),
    optimizer: str = "sgd",
    batch: int = 32,
    epochs: int = 200,
) -> MLPClassifier:
    """Exactly `epochs` epochs, with no momentum, penalty or early stop."""
    model = MLPClassifier(
        hidden,
        solver=optimizer,
        momentum=0,
        alpha=0,
        batch_size=batch,
        learning_rate_init=lr,
        max_iter=epochs,
        n_iter_no_change=epochs,
    )
    return model.fit(x, y)
