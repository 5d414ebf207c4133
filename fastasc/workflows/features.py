"""Writes log-mel frames to files."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from fastasc.backend import Device, Precision
from fastasc.data.files import FRAMES_SUFFIX, PathLike, as_paths, find_clips, holds_frames
from fastasc.data.frame_files import open_frames, write_frames
from fastasc.data.wording import counted
from fastasc.errors import InputError
from fastasc.learning.settings import front_end_of
from fastasc.workflows.job import Job
from fastasc.workflows.progress import Progress


def features(
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    settings: Mapping[str, object] | None = None,
    channel: int | None = None,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    progress: Progress | None = None,
) -> list[Path]:
    """Write one ``.npy`` of frames × bands for each audio file, and return their paths.

    The folders below the one that all ``paths`` share are kept. If some files are bad, the
    others are written before an InputError names them.
    """
    front_end = front_end_of(settings or {})
    sources = _sources_by_target(as_paths(paths), Path(output))
    for target in sources:
        _require_replaceable(target, front_end.bands)
    job = Job.open(device, threads, precision, channel, progress)
    bad = []
    for target, blocks in zip(sources, job.frames(front_end, [*sources.values()]), strict=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            write_frames(target, map(job.backend.to_host, blocks), dims=front_end.bands)
        except InputError as error:
            bad.append(f"\n  {sources[target]}: {error}")
    if bad:
        raise InputError(
            f"Wrote {counted(len(sources) - len(bad), 'file')}, but not these:{''.join(bad)}"
        )
    return [*sources]


def _sources_by_target(paths: list[Path], output: Path) -> dict[Path, Path]:
    clips = [clip for clip in find_clips(paths) if not holds_frames(clip)]
    if not clips:
        raise InputError("There is no audio to read: .npy files are frames already.")
    if empty := [clip for clip in clips if clip.is_dir()]:
        raise InputError(f"There is no audio under {empty[0]}.")
    folders = (path if path.is_dir() else path.parent for path in paths)
    shared = os.path.commonpath([*map(os.path.abspath, folders)])
    sources: dict[Path, Path] = {}
    for clip in clips:
        target = output / Path(os.path.relpath(clip, shared)).with_suffix(FRAMES_SUFFIX)
        if (other := sources.setdefault(target, clip)) != clip:
            raise InputError(f"{other} and {clip} would both be written to {target}. Rename one.")
    return sources


def _require_replaceable(target: Path, bands: int) -> None:
    """Any other array, such as an embedding, cannot be made again from the audio by this verb."""
    if not target.exists() or not target.stat().st_size:
        return
    with suppress(InputError):
        if open_frames(target).shape[1] == bands:
            return
    raise InputError(
        f"{target} exists and does not hold frames of {bands} bands, so it is kept. "
        "Remove it, or choose another folder."
    )
