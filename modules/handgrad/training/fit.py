"""The whole job: model, DataModule, callbacks, logger, `Trainer.fit`."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import repeat
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException

from handgrad.callbacks import DivergenceCheck, EarlyStopping, GradientCheck
from handgrad.errors import UsageError
from handgrad.training.batches import Batches
from handgrad.training.interrupts import defer_interrupts
from handgrad.training.module import TrainingModule
from handgrad.training.multi_step import MultiStepModule
from handgrad.training.record import Training
from handgrad.training.solver import SolverModule
from handgrad.training.vectorized import VectorizedModule

MAX_SINGLE_THREAD_WORK = 400_000  # multiplications in an update; below it, threads only slow it


def fit(
    trainings: Sequence[Training],
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
    user_callbacks: Sequence[Callback] = (),
    directory: Path | None = None,
) -> None:
    """Train one model, or a vectorized group, to its end or to an interrupt.

    Args:
        trainings: The trainings, which receive the weights, the history and the status.
        callbacks: Callbacks to add to those that the settings ask for.
        loggers: The loggers of one training, or one logger for each member of a group.
        user_callbacks: Stock callbacks. With them, every log point also ends a Trainer epoch,
            which is when ModelCheckpoint and Lightning's EarlyStopping act.
        directory: The Trainer's `default_root_dir`.
    """
    lead = trainings[0]
    module, datamodule = create_module(trainings, stops_only_to_log=bool(user_callbacks))
    with _isolate_process_state(trainings), defer_interrupts() as signals:
        trainer = Trainer(
            accelerator=lead.settings.device,
            devices=1,
            callbacks=[
                *create_callbacks(trainings),
                *callbacks,
                *user_callbacks,
                StopOnSignal(signals),
            ],
            logger=list(loggers) or False,
            max_epochs=-1,
            limit_train_batches=1 if user_callbacks else None,
            enable_checkpointing=any(isinstance(c, Checkpoint) for c in user_callbacks),
            enable_progress_bar=any(isinstance(c, ProgressBar) for c in user_callbacks),
            enable_model_summary=False,
            default_root_dir=directory,
            plugins=[LightningEnvironment()],  # one process, even inside a cluster's job
        )
        with suppress(SIGTERMException):  # `defer_interrupts` raises it with an exit status
            trainer.fit(module, None if datamodule else repeat(0), datamodule=datamodule)
        if not signals:
            for index in list(module.running):  # a user's callback stopped the Trainer
                module.finish_member(index, "stopped_early")


def create_module(
    trainings: Sequence[Training], stops_only_to_log: bool
) -> tuple[TrainingModule, Batches | None]:
    lead = trainings[0]
    if not lead.model.has_gradient:
        return SolverModule(trainings), None
    module_class = MultiStepModule if len(trainings) == 1 else VectorizedModule
    module = module_class(trainings, steps_per_execution=lead.log_interval)
    if stops_only_to_log:
        module.max_step_seconds = math.inf
    return module, Batches(trainings, torch.device(lead.settings.device))


def create_callbacks(trainings: Sequence[Training]) -> Iterator[Callback]:
    lead = trainings[0]
    if lead.is_checked:
        yield GradientCheck(raise_on_mismatch=False)  # the report gives the verdict
    if lead.model.has_gradient:
        initial_losses = [t.history[0]["train/loss"] if t.history else None for t in trainings]
        yield DivergenceCheck(initial_losses, [t.preprocessor.target_scale**2 for t in trainings])
    if patience := lead.settings.patience:
        yield EarlyStopping(patience * lead.updates_per_epoch, [t.state for t in trainings])


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise UsageError("device=cuda needs a GPU, and PyTorch finds none. Remove device=.")


class StopOnSignal(Callback):
    def __init__(self, signals: list[int]) -> None:
        self.signals = signals

    def on_train_batch_end(self, trainer: Trainer, *arguments: Any) -> None:
        trainer.should_stop |= bool(self.signals)


@contextmanager
def _isolate_process_state(trainings: Sequence[Training]) -> Iterator[None]:
    """Set the threads, the random state and Lightning's log level for one fit, and restore them."""
    lead = trainings[0]
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(hash((lead.settings.seed, lead.updates)))
        work = len(trainings) * lead.batch_size * lead.parameter_count
        if (
            lead.model.has_gradient
            and work < MAX_SINGLE_THREAD_WORK
            and not lead.model.needs_images
        ):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        if lead.settings.has_user_code:  # in float32, torch.where(z > 0, 1, 0.1) fails the check
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(lead.model.dtype)
        # Lightning's hints are about Trainer arguments, which the learner has not written.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="lightning")
        for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        stack.callback(_release_models, trainings)
        yield


def _release_models(trainings: Sequence[Training]) -> None:
    for training in trainings:
        training.model.eval().cpu().trainer = None
        if training.model.has_gradient:
            training.model.set_seed(None)
