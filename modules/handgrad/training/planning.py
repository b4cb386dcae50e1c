"""From a source of data and each member's settings to trainings that are ready to start."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from handgrad.config import INHERITED, Settings
from handgrad.data.alignment import align_columns, reload_dataset
from handgrad.data.datamodule import TabularDataModule, derive_data_settings
from handgrad.data.dataset import Dataset, Schema
from handgrad.data.sources import load_dataset
from handgrad.data.splits import split_samples
from handgrad.data.target import Task
from handgrad.errors import UsageError
from handgrad.training import validation
from handgrad.training.building import create_datamodule, create_training, get_datamodule_key
from handgrad.training.classes import format_label, get_model_class
from handgrad.training.predictor import Predictor
from handgrad.training.presets import check_supported
from handgrad.training.sweep import Sweep
from handgrad.training.transfer import inherit_settings


def plan_sweep(
    source: Any,
    members: Sequence[tuple[Settings, Predictor | None]],
    chosen: Collection[str],
    swept: Sequence[str],
    adds_autograd_run: bool = False,
    is_logged: bool = True,
) -> Sweep:
    """Read the data, derive the missing settings, check the limits, and build the models.

    Args:
        source: What `data=` names.
        members: Each member's settings, and its pretrained model if it has one.
        chosen: The names of the settings that the user gave.
        swept: Those of them that have several values.
        adds_autograd_run: Whether a single checked training gets an autograd training beside it.
        is_logged: Whether the trainings record curves and snapshots.
    """
    # A pretrained model's settings, such as sequence_length, can affect how the data is read.
    requested = [
        settings.with_defaults(**pretrained.settings.model_dump(include=set(INHERITED)))
        if pretrained
        else settings
        for settings, pretrained in members
    ]
    dataset = read_dataset(source, requested)
    planner = SettingsResolver(source, dataset, has_one_member=len(members) == 1)
    with ThreadPoolExecutor(1) as executor:  # hashing a large table takes as long as splitting it
        fingerprint = executor.submit(dataset.fingerprint)
        resolved = [planner.resolve(settings, pretrained) for settings, pretrained in members]
    check_supported({"halflife"} & set(chosen), [(s, get_model_class(s)) for s, _ in resolved])
    validation.check_weight_count(resolved)

    trainings, is_swept = [], len(members) > 1
    is_comparison = len({settings.model for settings in requested}) > 1
    for (settings, data), (_, pretrained) in zip(resolved, members, strict=True):
        data.caches_all = len({data for _, data in resolved}) == 1 and not settings.cv
        training = create_training(
            settings, data, pretrained, is_logged=is_logged, is_swept=is_swept
        )
        training.name = format_label(settings, training.model, swept)
        training.scores_test = not is_comparison
        validation.check_training(training, chosen)
        trainings.append(training)
    lead = trainings[0]
    if is_comparison and not lead.settings.cv and not len(lead.data.split.val):
        raise UsageError("Comparing models needs validation samples. Add cv=5, or split=60/20/20.")
    if adds_autograd_run and not is_swept:
        lead.name = lead.gradient or lead.model.name or type(lead.model).__name__
        if lead.is_checked:
            settings = lead.settings.model_copy(update={"gradient": "autograd"})
            trainings.append(create_training(settings, lead.data, lead.pretrained, name="autograd"))
            trainings[1].settings = lead.settings
    return Sweep(dataset, fingerprint.result(), trainings, swept)


def read_dataset(source: Any, members: Sequence[Settings]) -> Dataset:
    own = {get_model_class(member): member for member in members}
    datasets = [model_class.read_source(source, member) for model_class, member in own.items()]
    if any(datasets):
        if not all(datasets) or len({dataset.fingerprint() for dataset in datasets if dataset}) > 1:
            raise UsageError("These models read the data differently. Train them separately.")
        return cast(Dataset, datasets[0])
    needs_images = any(get_model_class(m).needs_images or m.augment for m in members)
    return load_dataset(source, members[0], get_task(members), images=needs_images)


def read_saved_dataset(
    source: Any, members: Sequence[Settings], schema: Schema, fingerprint: str, data_format: int
) -> Dataset:
    """Read `source` again for a resumed run. The last three arguments are the checkpoint's."""
    settings, task = members[0], get_task(members)
    if dataset := get_model_class(settings).read_source(source, settings):
        source, settings, task = dataset, Settings(), "auto"  # the settings are already applied
    return reload_dataset(source, settings, task, schema, fingerprint, data_format)


def get_task(members: Sequence[Settings]) -> Task:
    """A model that supports only one task decides it for all members."""
    for tasks in (get_model_class(member).tasks for member in members):
        if tasks == ("numbers",):
            return "regression"
        if "numbers" not in tasks:
            return "classification"
    return members[0].task


class SettingsResolver:
    """It fills in what nobody chose. Members that agree on the data share one DataModule."""

    def __init__(self, source: Any, dataset: Dataset, has_one_member: bool) -> None:
        self.source, self.dataset, self.has_one_member = source, dataset, has_one_member
        self._datamodules: dict[tuple[Any, ...], TabularDataModule] = {}

    def resolve(
        self, chosen: Settings, pretrained: Predictor | None
    ) -> tuple[Settings, TabularDataModule]:
        validation.check_number_range(chosen)
        validation.check_dataset(self.dataset, chosen)
        if pretrained:
            chosen = inherit_settings(chosen, pretrained, self.dataset.schema)
        defaults = get_model_class(chosen).defaults
        settings = derive_data_settings(
            defaults.derive_from_dataset(chosen, self.dataset), self.dataset
        )
        data = self._get_datamodule(settings, pretrained)
        # Whitening would change the meaning of a penalty, or of a chosen learning rate.
        is_scale_free = not (
            chosen.has_value("scale") or chosen.has_value("lr") or chosen.l2 or pretrained
        )
        if is_scale_free and defaults(settings, data).needs_whitening():
            settings = settings.model_copy(update={"scale": "whiten"})
            data = self._get_datamodule(settings, pretrained)
        if (positive := data.find_positive_class(settings.positive)) is not None:
            # Resolved once, so that every fold describes the same class.
            settings = settings.model_copy(
                update={"positive": str(data.dataset.schema.classes[positive])}
            )
        return defaults(settings, data).derive(), data

    def _get_datamodule(
        self, settings: Settings, pretrained: Predictor | None
    ) -> TabularDataModule:
        if (key := get_datamodule_key(settings)) not in self._datamodules:
            dataset = self.dataset
            if pretrained:
                dataset = align_columns(dataset, pretrained.schema, self.source)
            split = split_samples(dataset, settings)
            self._datamodules[key] = create_datamodule(settings, dataset, split, pretrained)
            self._datamodules[key].caches_all = self.has_one_member  # for the spectrum
        return self._datamodules[key]
