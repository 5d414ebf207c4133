"""Describes the devices, a model or a data set."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from fastasc.backend import select_backend
from fastasc.data.audio import open_audio
from fastasc.data.dataset import Clip, Dataset, Fold
from fastasc.data.files import PathLike, holds_frames
from fastasc.data.folds import check_fold, folds_of
from fastasc.data.frame_files import open_frames
from fastasc.data.layouts import open_dataset
from fastasc.errors import DeviceError, InputError
from fastasc.learning.model import Model
from fastasc.learning.model_file import is_model, load


@dataclass(frozen=True)
class Devices:
    cpu: str
    instruction_sets: tuple[str, ...]
    gpu: str | None
    why_no_gpu: str | None


@dataclass(frozen=True)
class DataSummary:
    dataset: Dataset
    seconds: dict[Clip, float]
    """Of the audio files whose headers say."""
    formats: Counter[str]
    """How many files have each sample rate, or each width of frame."""
    folds: tuple[Fold, ...]
    problems: tuple[str, ...]
    """Those that show without decoding the audio."""


def info(subject: PathLike | Dataset | None = None) -> Devices | Model | DataSummary:
    """What is known of a model file or a data set, or with no argument, of the devices."""
    if subject is None:
        return _devices()
    if isinstance(subject, Dataset):
        return _summarise(subject)
    path = Path(subject)
    if path.is_file() and (path.suffix == ".npz" or is_model(path)):
        return load(path)
    return _summarise(open_dataset(path))


def _devices() -> Devices:
    from fastasc.backend.cpu.backend import instruction_sets
    from fastasc.backend.cuda.probe import open_gpu

    cpu = select_backend("cpu").description, tuple(instruction_sets())
    try:
        return Devices(*cpu, gpu=open_gpu(fp32=False).description, why_no_gpu=None)
    except DeviceError as error:
        return Devices(*cpu, gpu=None, why_no_gpu=str(error))


def _summarise(dataset: Dataset) -> DataSummary:
    seconds, problems = {}, []
    formats: Counter[str] = Counter()
    for clip in dataset.clips:
        try:
            if holds_frames(clip.path):
                formats[f"frames of {open_frames(clip.path).shape[1]} values"] += 1
                continue
            with open_audio(clip.path) as audio:
                formats[f"{audio.sample_rate} Hz"] += 1
                if audio.seconds is not None:
                    seconds[clip] = audio.seconds
        except (InputError, OSError) as error:
            problems.append(f"{clip.path}: {error}")

    folds: tuple[Fold, ...] = ()
    try:
        folds = folds_of(dataset)
        for fold in folds:
            check_fold(fold)
    except InputError as error:
        problems.append(str(error))
    return DataSummary(dataset, seconds, formats, folds, tuple(problems))
