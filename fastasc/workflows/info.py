"""Describes the devices, a model, a recipe or a data set."""

from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched

from fastasc.backend import select_backend
from fastasc.backend.cpu.machine import instruction_sets, usable_cores
from fastasc.data.audio import open_audio
from fastasc.data.dataset import Clip, Dataset, Fold, Task, labels_of
from fastasc.data.files import PathLike, Sound, as_path, holds_frames
from fastasc.data.folds import check_fold, folds_of
from fastasc.data.frame_files import frame_blocks, shape_of
from fastasc.data.groups import copies_among
from fastasc.data.layouts import survey
from fastasc.data.taxonomy import Taxonomy, as_taxonomy
from fastasc.data.wording import some_of
from fastasc.errors import DeviceError, InputError
from fastasc.frontend.cache import describe_cache
from fastasc.learning.built_in import NAMES
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model, is_model, load
from fastasc.learning.recipe import Recipe
from fastasc.workflows.progress import Meter, Progress
from fastasc.workflows.recipes import resolve_recipe

_VALUES_PER_BLOCK = 2**20
_CLIPS_IN_FLIGHT = 1024


@dataclass(frozen=True)
class Devices:
    """The processor and the GPU that fastasc can use, or why it can use no GPU."""

    cpu: str
    instruction_sets: tuple[str, ...]
    gpu: str | None
    why_no_gpu: str | None
    cache: str
    """Where frames are kept between runs, and how many, or why none are."""


@dataclass(frozen=True)
class ModelSummary:
    """A model and its cost. As in DCASE's limits, the front end is not counted."""

    model: Model
    file_bytes: int | None
    """None for a Model that was given in place of its file."""

    @property
    def parameter_bytes(self) -> int:
        return 4 * self.model.parameters  # all are float32

    @property
    def macs_per_row(self) -> int:
        """The multiply-accumulates of one pass through the network and any Gaussians."""
        network, mixtures = self.model.network, self.model.mixtures
        products = sum(layer.weights.size for layer in network.layers) if network else 0
        if gaussians := getattr(self.model.predictor, "gaussians", None):
            products += gaussians.projector.network.layers[0].weights.size
        return products + (2 * mixtures.means.size if mixtures else 0)

    @property
    def macs_per_second(self) -> int | None:
        """Of a long recording. None if the model reads only frames, whose rate it does not know."""
        if not self.model.reads_audio:
            return None
        front_end = self.model.front_end
        rows_per_second = front_end.sample_rate / (front_end.hop_length * front_end.rows.stride)
        return round(self.macs_per_row * rows_per_second)


@dataclass(frozen=True)
class DataSummary:
    """What a data set holds, and all that is wrong with it."""

    dataset: Dataset
    """As much of it as makes sense."""
    formats: Counter[str]
    """How many files have each sample rate, or each width of frame."""
    seconds: Mapping[str, float]
    """Of audio, by label. Frames count as 0, since their rate is not known."""
    folds: tuple[Fold, ...]
    problems: tuple[str, ...]


def info(
    subject: PathLike | Model | Dataset | None = None,
    *,
    recipe: PathLike | None = None,
    source: PathLike | Model | None = None,
    taxonomy: PathLike | Taxonomy | None = None,
    root: PathLike | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    fold_column: str | None = None,
    group_column: str | None = None,
    task: Task | None = None,
    channel: int | None = None,
    progress: Progress | None = None,
) -> Devices | ModelSummary | DataSummary | Recipe:
    """What is known of a model or a data set, or with no argument, of the devices.

    A data set is opened as by ``open_dataset``, but its faults are listed and not raised, and
    every clip is decoded. A ``recipe`` is returned as it would train on audio, with this
    ``source`` and ``taxonomy``.
    """
    if recipe is not None and subject is None:
        return _recipe(recipe, source, taxonomy, task)
    if (recipe, source, taxonomy) != (None, None, None):
        raise InputError(
            "--recipe stands in place of a model or data, and --from and --taxonomy go with it."
        )
    if subject is None:
        return _devices()
    if isinstance(subject, Dataset):
        return _summarise(subject.for_task(task), [], channel, progress)
    if isinstance(subject, Model):
        return ModelSummary(subject, None)
    path = as_path(subject, "a Model, a Dataset or the path of one")
    if path.is_file() and path.suffix == ".checkpoint":
        raise InputError(
            f"{path} is the checkpoint of an unfinished run. "
            "To get its model, repeat the train command with --resume."
        )
    if path.is_file() and (path.suffix == ".npz" or is_model(path)):
        return ModelSummary(load(path), path.stat().st_size)
    columns = {"path": path_column, "label": label_column, "fold": fold_column}
    return _summarise(
        *survey(path, root, columns | {"group": group_column}, task), channel, progress
    )


def _recipe(
    recipe: PathLike,
    source: PathLike | Model | None,
    taxonomy: PathLike | Taxonomy | None,
    task: Task | None,
) -> Recipe:
    model = None if source is None else as_model(source)
    taxonomy = None if taxonomy is None else as_taxonomy(taxonomy)
    levels = taxonomy.restricted_to(taxonomy.labels).levels if taxonomy else 1
    if recipe in NAMES and "events" in (task, model and model.task):
        raise InputError(
            "A detector's recipe follows the lengths of its events. Train one, and print its "
            "recipe in Python: fastasc.as_toml(fastasc.load(MODEL).recipe)."
        )
    settings = {"novelty": False} if (recipe, task) == ("default", "tags") else {}
    return resolve_recipe(recipe, model, settings, levels)[0]


def _devices() -> Devices:
    from fastasc.backend.cuda.probe import open_gpu

    try:
        gpu, why_no_gpu = open_gpu(fp32=False).description, None
    except DeviceError as error:
        gpu, why_no_gpu = None, str(error)
    cpu = select_backend("cpu").description
    return Devices(cpu, tuple(instruction_sets()), gpu, why_no_gpu, describe_cache())


def _summarise(
    dataset: Dataset, problems: list[str], channel: int | None, progress: Progress | None
) -> DataSummary:
    formats: Counter[str] = Counter()
    seconds, widths = dict.fromkeys(labels_of(dataset.clips), 0.0), {}
    meter = Meter(progress, "Reading", len(dataset.clips))
    with ThreadPoolExecutor(usable_cores()) as pool:
        for clips in batched(dataset.clips, _CLIPS_IN_FLIGHT):
            read = meter.over(pool.map(lambda clip: _read(clip.sound, channel), clips))
            for clip, (format_, duration, fault) in zip(clips, read, strict=True):
                for label in clip.labels if clip.events is None else ():
                    seconds[label] += duration
                for event in clip.events or ():
                    seconds[event.label] += min(event.seconds, duration)
                if fault:
                    problems.append(f"{clip.path}: {fault}")
                if format_:
                    formats[format_] += 1
                if format_ and not duration:
                    widths[format_] = clip.file
    if len(widths) > 1:
        examples = some_of(f"{file} has {width}" for width, file in widths.items())
        problems.append(f"The .npy files must be of one width, but {examples}.")
    copies = copies_among(dataset.clips)
    problems += _faults_of_labels(dataset, copies)
    try:
        folds = folds_of(dataset)
    except InputError as error:
        folds = ()
        problems.append(str(error))
    problems += _faults_of_folds(folds, copies)
    return DataSummary(dataset, formats, seconds, folds, tuple(problems))


def _read(sound: Sound, channel: int | None) -> tuple[str | None, float, str | None]:
    """Read a clip to its end. Return its format, its seconds of audio, and any fault."""
    try:
        if holds_frames(sound):
            dims = shape_of(sound)[1]
            for _ in frame_blocks(sound, dims=dims, size=max(_VALUES_PER_BLOCK // dims, 1)):
                pass  # each block is checked as it is read
            return f"frames of {dims} values", 0.0, None
        with open_audio(sound, channel) as audio:
            sounding = [block.any() for block in audio.blocks(_VALUES_PER_BLOCK)]
    except InputError as error:
        return None, 0.0, str(error)
    except OSError as error:
        return None, 0.0, f"{error.strerror}."
    fault = "It is cut off. If it is a copy, copy it again." if audio.cut_off else None
    fault = fault if any(sounding) else "It is silent, so it will be left out."
    return f"{audio.sample_rate} Hz", audio.position / audio.sample_rate, fault


def _faults_of_labels(dataset: Dataset, copies: list[list[Clip]]) -> Iterator[str]:
    if len(labels := labels_of(dataset.clips)) == 1 and dataset.task == "label":
        yield f"Every clip is labelled {labels[0]!r}. Training needs two classes."
    for alike in copies:
        if len({clip.labels for clip in alike}) > 1:
            yield f"These copies of one file have different labels: {_paths(alike)}."


def _faults_of_folds(folds: tuple[Fold, ...], copies: list[list[Clip]]) -> Iterator[str]:
    for fold in folds:
        try:
            check_fold(fold)
        except InputError as error:
            yield str(error)
        train, test = {*fold.train}, {*fold.test}
        for alike in copies:
            if not train.isdisjoint(alike) and not test.isdisjoint(alike):
                yield f"Fold {fold.number} has a copy in training and test: {_paths(alike)}."


def _paths(clips: list[Clip]) -> str:
    return some_of(clip.path for clip in clips)
