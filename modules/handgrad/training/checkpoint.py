"""checkpoint.pt: all that predicting and resuming need, as tensors and plain values."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic_core import to_json

from handgrad.config import Request, Settings
from handgrad.data.datamodule import TabularDataModule
from handgrad.data.preprocessing import Preprocessor
from handgrad.data.splits import Split, split_samples
from handgrad.errors import UsageError
from handgrad.files import write_atomically
from handgrad.i18n import translate
from handgrad.models import MODEL_CLASSES
from handgrad.training.building import get_datamodule_key
from handgrad.training.classes import BUILT_IN_CLASSES, get_class_name
from handgrad.training.migration import migrate_checkpoint
from handgrad.training.planning import read_saved_dataset
from handgrad.training.predictor import Predictor
from handgrad.training.record import Training
from handgrad.training.sweep import REFIT_NAME, Sweep

FORMAT = 2
FILE_NAME = "checkpoint.pt"
SAVED_FIELDS = ("name", "is_swept", "scores_test", "status", "updates", "cv", "state")


@dataclass
class Checkpoint:
    lecture: str
    request: dict[str, Any]  # the settings as they were given
    experiments: list[str]  # the names of those that have not finished
    fingerprint: str | None  # of the main model's data; None if only an experiment ran
    data_format: int  # the format whose reading rules produced that data
    trainings: list[dict[str, Any]]
    best: int  # the index of the training that predicts

    def save(self, directory: Path) -> None:
        content = io.BytesIO()
        torch.save({"format": FORMAT, **vars(self)}, content)
        write_atomically(directory / FILE_NAME, content.getbuffer())

    @classmethod
    def open(cls, directory: Path) -> "Checkpoint":
        path = find_checkpoint(directory)
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load does not verify the checksums
                if archive.testzip():
                    raise zipfile.BadZipFile
            content = torch.load(path, map_location="cpu", weights_only=True)
            if (version := content.pop("format")) > FORMAT:
                raise UsageError(
                    "{path} has format {version}, and this handgrad reads up to {limit}. "
                    "Upgrade handgrad to open it.",
                    path=path,
                    version=version,
                    limit=FORMAT,
                )
            return cls(**migrate_checkpoint(content, version))
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                "{path} is damaged, or is not a handgrad checkpoint. Copy it again, or repeat the "
                "run with the settings in its summary.json.",
                path=path,
            ) from error

    def restore_predictor(self, classes: dict[str, Any], index: int | None = None) -> Predictor:
        """Return the best training's model, or the one at `index`.

        `classes` holds the user's own, as in `Request.objects`. A saved path is never executed.
        """
        if not self.trainings:
            raise UsageError("This run holds no trained model. Give a run that does.")
        saved = self.trainings[self.best if index is None else index]
        settings = Settings(**saved["settings"])
        settings = settings.with_objects(_match_user_classes(settings, classes))
        arguments = saved["arguments"].copy()
        if activation := settings.get_user_class("activation"):
            arguments["activation"] = activation
        model_class = settings.get_user_class("model") or MODEL_CLASSES[saved["class"]]
        with torch.random.fork_rng(devices=[]):
            # The dtype comes first, or float64 weights would be rounded as they are copied.
            model = model_class(**arguments).to(getattr(torch, settings.dtype)).eval()
        model.hparams.update(arguments)
        try:
            model.load_state_dict(saved["weights"])
        except RuntimeError as error:
            raise UsageError(
                "The saved weights do not fit {model}. Give the class that trained this run.",
                model=model_class.__name__,
            ) from error
        if settings.freeze:
            model.freeze_layers(settings.freeze)
        preprocessor = Preprocessor.from_state_dict(saved["preprocessor"])
        return Predictor(model, preprocessor, settings, status=saved["status"])

    def restore_sweep(self, source: Any, changes: Request, swept: list[str]) -> Sweep:
        """Return the trainings where they stopped. `changes` may ask for more epochs or trees."""
        assert self.fingerprint is not None
        predictors = [
            self.restore_predictor(changes.objects, i) for i in range(len(self.trainings))
        ]
        members = [predictor.settings for predictor in predictors]
        dataset = read_saved_dataset(
            source, members, predictors[0].schema, self.fingerprint, self.data_format
        )
        updates = changes.to_dict()
        trainings, datamodules = [], {}
        for saved, predictor in zip(self.trainings, predictors, strict=True):
            settings = predictor.settings.model_copy(update=updates)
            if (key := get_datamodule_key(settings)) not in datamodules:
                split = (
                    _restore_split(saved["split"])
                    if saved["split"]
                    else split_samples(dataset, settings)
                )
                fitted = split, predictor.preprocessor
                datamodules[key] = TabularDataModule(dataset, settings=settings, fitted=fitted)
            fields = {name: saved[name] for name in SAVED_FIELDS}
            fields["history"] = {int(k): point for k, point in json.loads(saved["history"]).items()}
            training = Training(
                predictor.model, predictor.preprocessor, settings, datamodules[key], **fields
            )
            if saved["name"] == REFIT_NAME and updates.keys() & {"epochs", "trees"}:
                continue  # it is trained again, from the longer run's best member
            _extend_training(training, predictor.settings)
            trainings.append(training)
        return Sweep(dataset, self.fingerprint, trainings, swept)


def find_checkpoint(directory: Path) -> Path:
    path = directory.expanduser().resolve() / FILE_NAME
    if path.is_file():
        return path
    nested = sorted(directory.glob(f"*/{FILE_NAME}")) or sorted(directory.glob(f"*/*/{FILE_NAME}"))
    hint = translate("Give the directory that a run printed.")
    if nested:
        hint = translate("Did you mean {choice}?", choice=nested[-1].parent)
    raise UsageError(
        "{path} is not a run directory: it has no checkpoint.pt. {hint}", path=directory, hint=hint
    )


def save_trainings(trainings: list[Training]) -> list[dict[str, Any]]:
    splits = {
        data: {
            part: torch.from_numpy(indices.astype(np.int32))
            for part, indices in vars(data.split).items()
        }
        for data in {training.data for training in trainings}
    }
    preprocessors = {data: data.preprocessor.state_dict() for data in splits}
    return [
        {name: getattr(training, name) for name in SAVED_FIELDS}
        | {
            "history": to_json(training.history).decode(),  # pickling each number is slow
            "settings": training.settings.model_dump(),
            "class": type(training.model).__name__,
            "arguments": training.model.get_saved_arguments(),
            "weights": dict(training.model.state_dict()),
            "preprocessor": preprocessors[training.data],
            "split": splits[training.data],
        }
        for training in trainings
    ]


def _restore_split(saved: dict[str, torch.Tensor]) -> Split:
    return Split(**{part: indices.long().numpy() for part, indices in saved.items()})


def _match_user_classes(settings: Settings, given: dict[str, Any]) -> dict[str, Any]:
    """Match by class name, so that the user's file may have moved."""
    objects = {}
    for setting, built_in in BUILT_IN_CLASSES.items():
        if (value := getattr(settings, setting)) in built_in:
            continue
        name, prefix = get_class_name(value), f"{setting}="
        classes = (item for key, item in given.items() if key.startswith(prefix))
        objects[prefix + value] = next((item for item in classes if item.__name__ == name), None)
        if objects[prefix + value] is None:
            raise UsageError(
                "This run uses your own class {name}, and a run stores no code. "
                "Pass it again: {setting}={name} in Python, or {setting}=FILE.py:{name}.",
                name=name,
                setting=setting,
            )
    return objects


def _extend_training(training: Training, before: Settings) -> None:
    name = training.model.duration_setting
    if name is None or getattr(before, name) == getattr(training.settings, name):
        return
    if (training.planned_updates or 0) < training.updates:
        raise UsageError(
            "This run has already reached {name}={count}, and {name}= is the new total.",
            name=name,
            count=-(-training.updates // training.updates_per_epoch),
        )
    training.cv = {}
    if training.status == "finished":
        training.status = "interrupted"
