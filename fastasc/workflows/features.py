"""Writes log-mel frames, or a model's mid-level features, to files."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from fastasc.backend import Device, Precision
from fastasc.data.files import FRAMES_SUFFIX, PathLike, as_path, as_paths, find_clips, holds_frames
from fastasc.data.frame_files import open_frames, write_frames
from fastasc.data.outputs import remove_drafts
from fastasc.data.wording import counted
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.learning.activations import Tap
from fastasc.learning.model import Model
from fastasc.learning.settings import front_end_of
from fastasc.workflows.job import Job, device_for, require_readable
from fastasc.workflows.progress import Progress


def features(
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    model: PathLike | Model | None = None,
    layer: int | None = None,
    by_clip: bool = False,
    settings: Mapping[str, object] | None = None,
    channel: int | None = None,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Write one ``.npy`` of frames × bands for each audio file, and return their paths.

    With a ``model``, each holds the outputs of a ``layer``, as from ``Model.features``, and the
    files may be ``.npy`` frames. The folders below the one that all ``paths`` share are kept. If
    some files are bad, the others are written before an InputError names them. An ``executor``'s
    workers share the files, and write them.
    """
    if model is None and (layer is not None or by_clip):
        raise InputError("--layer and --by-clip are for a model's features. Name one with --model.")
    if model is not None and settings:
        raise InputError("A model brings its own front end. Leave out --set.")
    if model is not None:
        from fastasc.learning.model_file import as_model  # plain frames do not pay for these
        from fastasc.workflows.leaks import warn_of_known_inputs

        model = as_model(model)
    front_end = model.front_end if model else front_end_of(settings or {})
    tap = Tap(model.network, layer) if model else None
    dims = tap.width if tap else front_end.bands
    output = as_path(output, "a folder to write to")
    sources = _sources_by_target(as_paths(paths), output, frames_too=bool(model))
    inputs = [*sources.values()]
    if model:
        require_readable(model, inputs)
    _require_replaceable(sources, None if model else dims)
    if model:
        warn_of_known_inputs(inputs, model.known_clips)

    job = Job.open(device_for(inputs, device), threads, precision, channel, progress, executor)
    # Made here, so that a worker that does not see them fails, and writes to no disk of its own.
    for folder in dict.fromkeys(target.parent for target in sources):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        problems = job.each(partial(_write, front_end, tap, by_clip, dims), [*sources.items()])
        bad = [*filter(None, problems)]
    finally:
        if executor:
            remove_drafts(sources)
    if bad:
        raise InputError(
            f"Wrote {counted(len(sources) - len(bad), 'file')}, but not these:{''.join(bad)}"
        )
    return [*sources]


def _write(
    front_end: LogMel,
    tap: Tap | None,
    by_clip: bool,
    dims: int,
    job: Job,
    pairs: Sequence[tuple[Path, Path]],
) -> Iterator[str | None]:
    """For each target and its source, a line that says why it was not written, or None."""
    files = (job.rows if tap else job.frames)(front_end, [source for _, source in pairs])
    if tap:
        classifier = job.backend.classifier(tap.network)
        files = (tap.features(job.backend, classifier, rows, by_clip=by_clip) for rows in files)
    for (target, source), blocks in zip(pairs, files, strict=True):
        try:
            write_frames(job.locate(target), map(job.backend.to_host, blocks), dims=dims)
            yield None
        except InputError as error:
            yield f"\n  {source}: {error}"


def _sources_by_target(paths: list[Path], output: Path, *, frames_too: bool) -> dict[Path, Path]:
    clips = []
    for path in paths:
        if (found := find_clips([path])) == [path] and path.is_dir():
            raise InputError(f"There is no audio under {path}.")
        clips += [clip for clip in found if frames_too or not holds_frames(clip)]
    if not clips:
        raise InputError("There is no audio to read: .npy files are frames already.")
    folders = (path if path.is_dir() else path.parent for path in paths)
    shared = os.path.commonpath([*map(os.path.abspath, folders)])
    beside = cache(lambda parts: output / os.path.relpath(Path(*parts), shared))
    sources: dict[Path, Path] = {}
    for clip in clips:
        target = beside(clip.parts[:-1]) / (clip.stem + FRAMES_SUFFIX)
        if (other := sources.setdefault(target, clip)) != clip:
            raise InputError(f"{other} and {clip} would both be written to {target}. Rename one.")
    return sources


def _require_replaceable(sources: Mapping[Path, Path], bands: int | None) -> None:
    """Only log-mel of so many bands is replaced. No width tells one embedding from another."""
    existing = [target for target in sources if os.access(target, os.F_OK)]
    inputs = {_identity(path) for path in sources.values() if existing and path.exists()}
    for target in existing:
        if _identity(target) in inputs:
            raise InputError(f"{target} is one of the inputs. Choose another folder.")
        if target.stat().st_size and not (bands and _has_width(target, bands)):
            why = f" and does not hold frames of {bands} values" if bands else ""
            raise InputError(
                f"{target} exists{why}, so it is kept. Remove it, or choose another folder."
            )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _has_width(path: Path, dims: int) -> bool:
    with suppress(InputError):
        return bool(open_frames(path).shape[1] == dims)
    return False
