"""Trains the classifier by which a backbone relabels a detector's rows.

Its examples are single embeddings: of each event, and of the time that no event reaches.
"""

from __future__ import annotations  # numpy.random is slow to import

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastasc.backend.values import Floats, Layer
from fastasc.data.audio import open_audio
from fastasc.data.dataset import Clip
from fastasc.data.events import Event
from fastasc.data.excerpts import excerpts
from fastasc.data.files import InMemory
from fastasc.data.taxonomy import Taxonomy
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.frontend.blocks import by_clip
from fastasc.frontend.paired import Paired
from fastasc.frontend.waveforms import resample
from fastasc.learning.examples import Examples
from fastasc.learning.fit import fit_recipe
from fastasc.learning.head import Softmax
from fastasc.learning.predictor import NetworkPredictor
from fastasc.learning.splits import Split
from fastasc.workflows.job import Job
from fastasc.workflows.recipes import resolve_recipe

_EXPONENT = 0.5
"""On the classifier's calibrated probabilities, since the detector has heard the same evidence."""
_MOST_FRAMES_A_CLASS, _MOST_ISOLATED_A_CLASS = 400, 60
_DECIBELS = (0, 6, 15)
"""Above the background, of the copies of an isolated clip."""
_STRETCHES, _MOST_SECONDS = 64, 10.0
_GROUP_SECONDS = 60
"""Calibration holds out stretches so long, as there may be only one recording."""

type _Frame = tuple[Floats, str]
"""An embedding and its group."""


def fit_relabeller(
    job: Job, source: Paired, labels: Sequence[str], recordings: Examples, seed: int
) -> NetworkPredictor:
    """The ``of_embeddings`` of a detector of these labels, for the clips that it learns from."""
    rng = np.random.default_rng([seed, 2])
    annotated = [clip for clip in recordings.clips if not clip.is_isolated]
    frames = _frames_by_label(job, source, [*annotated, *_mixtures(job, source, recordings, rng)])
    if unheard := [label for label in labels if not frames[label]]:
        raise InputError(f"The backbone hears only silence in {some_of(map(repr, unheard))}.")
    clips: list[Clip] = []
    for number, own in enumerate(frames[label] for label in (*labels, None)):
        for index in rng.permutation(len(own))[:_MOST_FRAMES_A_CLASS]:
            embedding, group = own[index]
            sound = InMemory(len(clips), embedding[None], None)
            clips.append(Clip(str(sound), f"{number:06}", group, in_memory=sound))
    if len(names := sorted({clip.label for clip in clips})) < 2:
        raise InputError(
            f"{labels[0]!r} sounds in every window of the backbone, which has nothing to tell it "
            "from. Add recordings without it with --background."
        )

    recipe, _ = resolve_recipe("default", None, {"novelty": False}, 1, backbone=source.backbone)
    examples = replace(job, progress=None).examples(source.backbone, clips, skip_bad=False)
    split = Split(np.arange(len(clips))).with_held_out(recipe, clips)
    (fitted,), head = fit_recipe(
        job.backend, recipe, Softmax(Taxonomy.flat(names)), examples, split, seed=seed
    )
    assert isinstance(head, Softmax) and isinstance(fitted.predictor, NetworkPredictor)
    network, power = fitted.predictor.network, np.float32(_EXPONENT * head.inverse_temperature)
    *hidden, last = network.layers
    last = Layer(last.weights * power, last.bias * power)
    return NetworkPredictor(replace(network, layers=(*hidden, last)))


def _frames_by_label(
    job: Job, source: Paired, clips: Sequence[Clip]
) -> dict[str | None, list[_Frame]]:
    """The frames of sound that each class touches, and under None some that lie far from all."""
    backbone, found = source.backbone, defaultdict[str | None, list[_Frame]](list)
    margin = -(-(backbone.window - backbone.hop_length) // (2 * backbone.hop_length))
    blocks = by_clip(job.backend, job.frames(source, [clip.sound for clip in clips]))
    for clip, own in zip(clips, blocks, strict=True):
        embeddings = np.concatenate([source.split(block)[1] for block in own])
        free, places = np.ones(len(embeddings), bool), defaultdict[str | None, set[int]](set)
        for event in clip.events or ():
            first, last = (int(time * source.frame_rate) for time in (event.start, event.end))
            places[event.label].update(range(len(embeddings))[first : last + 1])
            free[max(first - margin, 0) : last + 1 + margin] = False
        places[None].update(np.flatnonzero(free)[:: free.sum() // _MOST_FRAMES_A_CLASS + 1])
        heard = backbone.gate.is_sound(embeddings)
        for label, indices in places.items():
            for index in sorted(index for index in indices if heard[index]):
                stretch = index / source.frame_rate // _GROUP_SECONDS
                found[label].append((embeddings[index].copy(), f"{stretch} {clip.file}"))
    return found


def _mixtures(
    job: Job, source: Paired, recordings: Examples, rng: np.random.Generator
) -> Iterator[Clip]:
    """Isolated clips laid over backgrounds, or the classifier would know events by their quiet."""
    isolated = defaultdict[str, list[Clip]](list)
    for clip in recordings.clips:
        isolated[clip.label] += [clip] * clip.is_isolated
    if not any(isolated.values()):
        return
    rate, window = source.sample_rate, source.backbone.window
    noises = [*_backgrounds(job, source, recordings, rng)] or [np.zeros(1, np.float32)]
    for label, clips in isolated.items():
        for clip in clips[:: len(clips) // _MOST_ISOLATED_A_CLASS + 1]:
            for sound in _sounds(job, clip, [Event(0, _MOST_SECONDS, label)], rate):
                for decibels in _DECIBELS if sound.any() else ():
                    # A window's length at least, but less than would start another frame.
                    length = max(len(sound), window - 1)
                    mixed = np.resize(noises[rng.integers(len(noises))], length)
                    gain = 10 ** (decibels / 20) * mixed.std() / (sound.std() or 1) or 1
                    at = rng.integers(length - len(sound) + 1)
                    mixed[at : at + len(sound)] += gain * sound
                    mixed /= max(np.abs(mixed).max(), 1)
                    event = Event(at / rate, (at + len(sound)) / rate, label)
                    yield Clip(clip.file, "", in_memory=InMemory(0, mixed, rate), events=(event,))


def _backgrounds(
    job: Job, source: Paired, recordings: Examples, rng: np.random.Generator
) -> Iterator[Floats]:
    """Random stretches of the annotated recordings that meet no event."""
    seconds = recordings.frames.lengths / source.log_mel.frame_rate
    seconds[[clip.is_isolated for clip in recordings.clips]] = 0
    counts = rng.multinomial(_STRETCHES, seconds / (seconds.sum() or 1)) * (seconds > 0)
    length = max(source.backbone.window / source.sample_rate, _MOST_SECONDS / 2)
    for clip, total, count in zip(recordings.clips, seconds, counts, strict=True):
        starts = rng.uniform(0, max(total - length, 0), count)
        free = [
            Event(start, start + length, "")
            for start in starts
            if not any(e.start < start + length and start < e.end for e in clip.events or ())
        ]
        yield from _sounds(job, clip, free, source.sample_rate) if free else ()


def _sounds(job: Job, clip: Clip, stretches: Sequence[Event], rate: int) -> list[Floats]:
    with open_audio(clip.sound, job.channel) as audio:
        cut = excerpts(audio, stretches)
        return [resample(samples, audio.sample_rate, rate) for _, samples in cut if len(samples)]
