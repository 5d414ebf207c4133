"""What ``--device auto`` means for a job: the GPU, if the job is long enough to repay its start.

The rule reads the recipe, the number of cores and a few files' headers. It times nothing, so the
same command takes the same device each time. ``docs/gpu.md`` has the figures behind it.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from fastasc.backend import Device
from fastasc.backend.cpu.machine import usable_cores
from fastasc.data.audio import open_audio
from fastasc.data.containers import UNKNOWN_LENGTH
from fastasc.data.files import Sound, bytes_in, holds_frames
from fastasc.data.frame_files import shape_of
from fastasc.errors import InputError
from fastasc.frontend.rows import Multiscale
from fastasc.frontend.source import Source
from fastasc.learning.predictor import Predictor
from fastasc.learning.recipe import Recipe
from fastasc.learning.schedule import REMIXED_ROWS, Schedule

_GPU_START_SECONDS = 1.2
_CORE_OPERATIONS_A_SECOND = 1.2e11
_OPERATIONS_A_SAMPLE = 250
"""As many operations of a network take a core as long as a sample's resampling and log-mel."""
_OPERATIONS_A_SLOW_SAMPLE = 10_000
"""The same for a small backbone."""
_OPERATIONS_A_COPY = 8e6
"""The same for degrading a window of frames, and taking its texture."""
_UPLOAD_SECONDS_A_SAMPLE = 8e-10
_CALIBRATION_FITS = 2
_HEADERS_TO_READ = 8


def device_to_score(
    device: Device,
    threads: int | None,
    sounds: Sequence[Sound],
    source: Source,
    predictor: Predictor | None,
) -> Device:
    """For a job that takes the sounds' frames, and then any predictor's scores."""
    weights = sum(array.size for array in predictor.arrays.values()) if predictor else 0
    # The CPU skips zeros and shares work among windows, which halves a row's 2 × weights.
    return _chosen(device, threads, sounds, source, lambda rows: rows * weights)


def device_to_train(
    device: Device,
    threads: int | None,
    sounds: Sequence[Sound],
    recipe: Recipe,
    classes: int,
    shares: Sequence[float] = (1.0,),
) -> Device:
    """For a job that reads the sounds, and fits the recipe to each of these shares of them."""

    from fastasc.augment.copies import Augmentation  # prediction does not pay for the import

    kind, clips = recipe.front_end.rows, len(sounds)
    augmentation = Augmentation.of(recipe.front_end, int(min(shares) * clips))

    def operations(rows: int, copies: int, *, calibrates: bool) -> float:
        rows = REMIXED_ROWS if isinstance(kind, Multiscale) else rows
        schedules = [
            Schedule.of(stage, rows, copies, kind.width, calibrates=calibrates)
            for stage in recipe.network_stages
        ]
        shown = sum(schedule.rows_shown(schedule.steps) for schedule in schedules)
        per_fit = 6 * recipe.weight_count(classes) * shown
        if gmm := recipe.gmm:
            per_fit += 8 * gmm.components * kind.width * gmm.epochs * rows
        return per_fit

    def of_all(rows: float) -> float:
        copies = augmentation.count(clips, rows) if augmentation and recipe.augment else 0
        work = copies * _OPERATIONS_A_COPY
        for share in shares:
            fit = partial(operations, int(share * rows) + 1, int(share * copies))
            work += fit(calibrates=False)
            work += fit(calibrates=True) * _CALIBRATION_FITS * recipe.calibrate
        return work

    return _chosen(device, threads, sounds, recipe.source, of_all)


def _chosen(
    device: Device,
    threads: int | None,
    sounds: Sequence[Sound],
    source: Source,
    operations: Callable[[float], float],
) -> Device:
    if device != "auto" or not find_spec("cupy"):
        return device
    frames, samples = _estimated_size(sounds, source)
    a_sample = _OPERATIONS_A_SLOW_SAMPLE if source.is_slow else _OPERATIONS_A_SAMPLE
    work = operations(len(sounds) + frames / source.rows.stride) + a_sample * samples
    on_cpu = work / (_CORE_OPERATIONS_A_SECOND * min(threads or usable_cores(), usable_cores()))
    return "auto" if on_cpu > _GPU_START_SECONDS + _UPLOAD_SECONDS_A_SAMPLE * samples else "cpu"


def _estimated_size(sounds: Sequence[Sound], source: Source) -> tuple[float, float]:
    """The frames and the samples of all the sounds, if each has as many a byte as a few have."""
    sizes = [*map(_bytes_of, sounds)]
    files = [index for index, size in enumerate(sizes) if size]
    frames = samples = measured = 0.0
    for index in files[:: len(files) // _HEADERS_TO_READ + 1]:
        with suppress(InputError, OSError):  # it is reported when the file is read
            if holds_frames(sounds[index]):
                frames += shape_of(sounds[index])[0]
            else:
                with open_audio(sounds[index]) as audio:
                    length = audio.layout.frames
                length = sizes[index] if length == UNKNOWN_LENGTH else length
                frames += length / audio.sample_rate * source.frame_rate
                samples += length
            measured += sizes[index]
    scale = sum(sizes) / measured if measured else 0
    return frames * scale, samples * scale


def _bytes_of(sound: Sound) -> int:
    """0 for a pipe, which can be read only once, and for what is missing."""
    with suppress(OSError):
        if not isinstance(sound, Path) or sound.is_file():
            return bytes_in(sound)
    return 0
