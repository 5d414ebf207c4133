"""Writes log-mel frames, or a model's mid-level features, to files."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import cache, lru_cache, partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.backend.values import Floats
from fastasc.data.files import FRAMES_SUFFIX, PathLike, as_path, as_paths, find_clips, holds_frames
from fastasc.data.outputs import drafting, folders_of, remove_drafts, require_all_free
from fastasc.data.resume_log import ResumeLog, Stamp, stamp_of
from fastasc.data.wording import counted
from fastasc.errors import InputError
from fastasc.frontend.backbone import Backbone
from fastasc.frontend.blocks import by_clip
from fastasc.frontend.source import Source
from fastasc.learning.model import Model
from fastasc.learning.recipe_file import front_end_of
from fastasc.learning.scoring import Embedding
from fastasc.workflows.devices import device_to_score
from fastasc.workflows.job import Job, require_readable
from fastasc.workflows.progress import Progress


def features(
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    backbone: PathLike | Backbone | None = None,
    model: PathLike | Model | None = None,
    layer: int | None = None,
    by_clip: bool = False,
    force: bool = False,
    settings: Mapping[str, object] | None = None,
    channel: int | None = None,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Write one ``.npy`` of frames × bands for each audio file, and return their paths.

    With a ``backbone``, as for ``train``, a frame is its embedding of one window of the audio.
    With a ``model``, each holds the outputs of a ``layer``, as from ``Model.features``, and the
    files may be ``.npy`` frames. The folders below the one that all ``paths`` share are kept. If
    some files are bad, the others are written before an InputError names them. An ``executor``'s
    workers share the files, and write them.

    Existing files are replaced only with ``force``. After an interruption or a bad file, the same
    call goes on from where it stopped.
    """
    if model is None and (layer is not None or by_clip):
        raise InputError("--layer and --by-clip are for a model's features. Name one with --model.")
    if model is not None and (settings or backbone):
        raise InputError("A model brings its own front end. Leave out --set and --backbone.")
    model_file = model
    if model is not None:
        from fastasc.learning.model_file import as_model  # plain frames do not pay for these
        from fastasc.workflows.leaks import warn_of_known_inputs

        model = as_model(model)
    front_end = model.front_end if model else front_end_of(backbone, settings or {})
    embedding = Embedding.of(model.predictor, layer, by_clip=by_clip) if model else None
    output = as_path(output, "a folder to write to")
    sources = _sources_by_target(as_paths(paths), output, frames_too=bool(model))
    inputs = [*sources.values()]
    if model:
        require_readable(model, inputs)
    weights = [*model.predictor.arrays.values()] if model else []
    determinants = [front_end, layer, by_clip, channel, device, precision, *weights]
    log = ResumeLog.of(output, determinants, is_folder=True)
    pending = _pending(sources, output, log, force=force, inputs=[model_file, *inputs])
    if model:
        warn_of_known_inputs(inputs, model.known_clips)

    predictor = model.predictor if model else None
    device = device_to_score(device, threads, inputs, front_end, predictor)
    job = Job.open(device, threads, precision, channel, progress, executor)
    # Made here, so that a worker that does not see them fails, and writes to no disk of its own.
    for folder in folders_of(sources):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        problems = job.each(partial(_write, front_end, embedding, log), pending)
        bad = [*filter(None, problems)]
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("Run the same command again to go on from here.")
        raise
    finally:
        remove_drafts(sources)
    if bad:
        raise InputError(
            f"Wrote {counted(len(sources) - len(bad), 'file')}, but not these:{''.join(bad)}"
        )
    log.remove()
    return [*sources]


class _File(NamedTuple):
    source: Path
    stamp: Stamp | None
    """Of the source, before it was read."""
    target: Path
    name: str
    """Of the target within the output folder, however that is spelt."""


def _pending(
    sources: Mapping[Path, Path],
    output: Path,
    log: ResumeLog,
    *,
    force: bool,
    inputs: Iterable[object],
) -> list[_File]:
    """The files still to write. An unfinished run owns a target only while it is as it was left."""
    start = len(str(output / "_")) - 1
    files = [_File(s, stamp_of(s), t, str(t)[start:]) for t, s in sources.items()]
    pending, foreign = [], []
    for file, entry in zip(files, log.read(file.name for file in files), strict=True):
        is_ours = (
            entry and file.target.exists() and entry["target"] == _draft_stamp(file.target.stat())
        )
        if not is_ours:
            foreign.append(file.target)
        if not is_ours or entry["source"] != file.stamp:
            pending.append(file)
    require_all_free(foreign if output.exists() else (), force=force, inputs=inputs)
    return pending


def _draft_stamp(status: os.stat_result) -> Stamp:
    """The part of a stamp that a draft keeps when it is renamed."""
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def _write(
    front_end: Source,
    embedding: Embedding | None,
    log: ResumeLog,
    job: Job,
    files: Sequence[_File],
) -> Iterator[str | None]:
    """For each file, a line that says why it was not written, or None."""
    sources = [file.source for file in files]
    if embedding:
        batches = embedding.batches(job.backend, job.rows(front_end, sources))
    else:
        batches = job.frames(front_end, sources)
    with log.appending() as append:
        for file, blocks in zip(files, by_clip(job.backend, batches), strict=True):
            try:
                with drafting(job.locate(file.target)) as draft:
                    _write_npy(draft, blocks)
                    # Logged first, so that no kill leaves a target that the next run would refuse.
                    append(
                        file.name, {"source": file.stamp, "target": _draft_stamp(os.fstat(draft))}
                    )
                yield None
            except InputError as error:
                yield f"\n  {file.source}: {error}"


def _write_npy(descriptor: int, blocks: Iterator[Floats]) -> None:
    """Write the blocks as one array, without holding them all."""
    if (first := next(blocks, None)) is None:
        raise InputError("It is silent, so it has no features.")
    dims = first.shape[1]
    end, rows = _write_at(descriptor, _header(len(first), dims) + first.tobytes(), 0), len(first)
    for block in blocks:
        end, rows = _write_at(descriptor, block.tobytes(), end), rows + len(block)
    if rows > len(first):  # the format leaves room for the first axis to grow
        _write_at(descriptor, _header(rows, dims), 0)


def _write_at(descriptor: int, data: bytes, start: int) -> int:
    """Write all of the data, and return where it ends."""
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], start + done)
    return start + done


@lru_cache(maxsize=64)
def _header(rows: int, dims: int) -> bytes:
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": (rows, dims)}
    np.lib.format.write_array_header_1_0(file := BytesIO(), header)
    return file.getvalue()


def _sources_by_target(paths: list[Path], output: Path, *, frames_too: bool) -> dict[Path, Path]:
    clips = []
    for path in paths:
        if (found := find_clips([path])) == [path] and path.is_dir():
            raise InputError(f"There is no audio under {path}.")
        if frames_too and path.resolve() in output.resolve().parents:
            ours = path / output.resolve().relative_to(path.resolve())  # from an earlier run
            found = [c for c in found if not (holds_frames(c) and c.is_relative_to(ours))]
        clips += [clip for clip in found if frames_too or not holds_frames(clip)]
    if not clips:
        raise InputError("There is no audio to read: .npy files are frames already.")
    folders = (path if path.is_dir() else path.parent for path in paths)
    shared = os.path.commonpath([*map(os.path.abspath, folders)])
    beside = cache(lambda folder: output / os.path.relpath(folder or ".", shared))
    sources: dict[Path, Path] = {}
    for clip in clips:
        target = beside(str(clip).removesuffix(clip.name)) / (clip.stem + FRAMES_SUFFIX)
        if (other := sources.setdefault(target, clip)) is not clip and other != clip:
            raise InputError(f"{other} and {clip} would both be written to {target}. Rename one.")
    return sources
