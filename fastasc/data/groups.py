"""Finds the clips that no split may part: pieces of one recording, and copies of one clip.

Names are asked first. Where they cannot tell, a few clips are decoded: pieces run on into each
other, and a converted copy has the fine spectrum of its original.
"""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import batched, chain, combinations, compress, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastasc.backend.values import Array, Floats
from fastasc.data.audio import open_audio
from fastasc.data.containers import UNKNOWN_LENGTH, Layout
from fastasc.data.dataset import Clip, labels_of
from fastasc.data.files import FRAMES_SUFFIX, holds_frames
from fastasc.data.frame_files import frame_blocks, shape_of
from fastasc.data.labels import as_label
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError

HOW_TO_REGROUP = (
    "To set the groups yourself, add a group column to a manifest. "
    "If each file is a recording of its own, use --group-column none."
)

_PUBLIC_STYLES = (
    # TUT: a001_30_60
    re.compile(r"(?P<recording>[a-z]+\d+)_\d+_\d+"),
    # TAU: bus-lyon-1001-40001-a
    re.compile(r"[a-z_]+-(?P<recording>(?P<city>[a-z]+)-\d+)-\d+(?:-\d+)?-(?P<device>[a-z]\d*)"),
    # ESC: 1-19898-A
    re.compile(r"\d-(?P<recording>\d+)-[A-Z](?:-\d+)?"),
    # UrbanSound8K: 100263-2-0-117
    re.compile(r"(?P<recording>\d+)-\d-\d+-\d+"),
)
_PIECE = r"(?:part|pt|piece|chunk|seg|segment|slice|split|cut|win|window|frame|excerpt)"
_PIECE_WORD = re.compile(rf"(?<![a-z]){_PIECE}[\W_]*\d")
_SECONDS = r"(\d+(?:\.\d+)?)(?:m?s)?"
_TIME_RANGE = re.compile(rf"(.+?)[-_ ]+(?:start)?{_SECONDS}(?:[-_]|to)(?:end)?{_SECONDS}")
_NUMBERED = (
    re.compile(r"(.*\d)[-_ ][a-z]()"),  # rec7_a
    re.compile(rf"(.*\d)[\W_]*{_PIECE}[\W_]*\d+[-_ ]{_SECONDS}(?:[-_]{_SECONDS})?"),  # r7_seg2_5_9
    # The last number that stands alone or follows a word for a piece: rec7_001, rec7-part2_mic1
    re.compile(
        rf"(.*)(?:(?<![^\W_])|(?<![a-z])(?:{_PIECE}|clip|out|[pst]))"
        r"\d+(?:[hm]\d+)*(?:m?s)?(?![^\W_])(.*)"
    ),
    # Not where the last word counts whole recordings: rec7_mic2, but speaker3_utt12
    re.compile(r"(.*\d)[-_ ](?!utt|sent|take|trial|rec|sess|day|file|wa\d)[a-z]+\d+()"),
)
_DECORATION = re.compile(r"^[01]\.\d+_\d+_|(?<=\d)[-_ ]?of[-_ ]?\d+")
"""BirdNET's confidence and rank before a name, and the ``of 4`` in ``part 2 of 4``."""
_TIMESTAMP = re.compile(
    r"(?<!\d)(19|20)\d\d([-_.]?[0-3]\d){2}([-_ t]?\d\d([-_:.hm]?[0-5]\d){2})?(?!\d)"
    r"|(?<!\d)1\d{9}(\d{3})?(?!\d)"  # Unix time
)
_COMMON_WORDS = re.compile(
    rf"{_PIECE}s?|(audio|sound|clip|sample|file|track|take|rec|record|recording|example|wav)s?"
    r"|new|untitled|voice|memo|tascam|zoom|data|train|test|val|(fold|batch|class|set)\d+"
    r"|\d+(k|khz|db)|freesound|youtube|audioset|urbansound(8k)?|us8k|esc(10|50)?|fsd(50k)?"
)
"""They name kinds of file, recorders and collections, and never one recording."""
_LEAST_NAMES = 3
_MOST_OF_A_CLASS = 0.8

_JOIN_SAMPLES, _JOIN_ORDER = 1024, 16
_JOIN_WINDOW = np.hanning(_JOIN_SAMPLES)
_LEAST_EVIDENCE, _LEAST_MEAN_EVIDENCE = 6.0, 0.6
"""Log likelihood ratios, over a series and for each of its joins."""
_MOST_EVIDENCE_FOR, _MOST_EVIDENCE_AGAINST = 4, -2
"""Of one join, so that none decides alone."""
_JOINS_TO_TRY = 4

_START_SAMPLES, _SPECTRUM_SECONDS = 2048, 10
_SPECTRUM_HERTZ = slice(150, 3222, 3)
"""Below the Nyquist frequency of 8 kHz audio, where codecs keep most."""
_LEAST_CORRELATIONS = np.array([0.4, 0.7])[:, None, None]
"""Of the two rows of fine spectra."""
_CODEC_PADDING_SECONDS = 0.25
_NAMESAKES_TO_TRY = 3
_DECODERS, _ROWS_TO_COMPARE = 4, 256


def facts_in_name(file: str) -> dict[str, str]:
    """What a public corpus's name tells: the ``recording``, and TAU's ``city`` and ``device``."""
    stem = file.rpartition("/")[2].rpartition(".")[0]
    return next((m.groupdict() for style in _PUBLIC_STYLES if (m := style.fullmatch(stem))), {})


def groups_of(clips: Sequence[Clip]) -> list[list[Clip]]:
    """The clips, in lists that must stay together: those of one ``group``, and exact copies.

    Files are in the order of their paths, and arrays in the order given.
    """

    def rank(clip: Clip) -> str:
        return f"{clip.in_memory.index:12}" if clip.in_memory else str(clip.file).replace("/", "\0")

    return _connected(sorted(clips, key=rank), copies_among(clips))


def copies_among(clips: Iterable[Clip]) -> list[list[Clip]]:
    """The sets of clips of one size and content. Only files that look alike are read whole."""
    suspects = _alike(clips, attrgetter("checksum"))
    return [copies for own in suspects for copies in _alike(own, _content)]


def _content(clip: Clip) -> Hashable:
    """A hash that tags do not change. It is empty for silence, which unrelated recordings share."""
    with suppress(InputError):
        if not holds_frames(clip.sound):
            with open_audio(clip.sound) as audio:
                return tuple(hash(b.tobytes()) for b in audio.blocks(2**18) if np.ptp(b))
        rows, dims = shape_of(clip.sound)
        if not np.ptp(next(frame_blocks(clip.sound, dims=dims, size=rows))):
            return ()
    return clip.digest()


def infer_groups(clips: Sequence[Clip]) -> None:
    """Give the pieces and the converted copies of one recording one ``group``, and say so."""
    names = {clip: _name(clip) for clip in clips}
    links: list[Sequence[Clip]] = []
    for own in _by(clips, attrgetter("label")):
        links += _named_copies(own, names)
        if not all(clip.group for clip in own):
            links += _converted_copies(own, names)
    pieces = _named_pieces([clip for clip in clips if not clip.group], names)
    named = {*chain(*pieces)}
    for own in _by((c for c in clips if not c.group and c not in named), attrgetter("label")):
        links += _continuous_pieces(own, names)
    if not (links := [*links, *pieces]):
        return
    groups = [g for g in _connected(clips, links) if len({c.group or c for c in g}) > 1]
    uses: Counter[str] = Counter()
    for group in groups:
        uses[name := group[0].path.name] += 1
        for clip in group:
            clip.group = name if uses[name] == 1 else f"{name} ({uses[name]})"
    if groups:
        examples = (f"{group[0].file} with {len(group) - 1} more" for group in groups[:3])
        warnings.warn(
            f"{sum(map(len, groups)):,} clips are pieces or copies of "
            f"{counted(len(groups), 'recording')}, and are grouped so that no split parts them, "
            f"such as {some_of(examples)}. {HOW_TO_REGROUP}",
            stacklevel=4,
        )


def _connected(clips: Sequence[Clip], links: Iterable[Sequence[Clip]]) -> list[list[Clip]]:
    """The components that groups and links make, by union-find."""
    parents: dict[Hashable, Hashable] = {}

    def root(clip: Clip) -> Hashable:
        node: Hashable = clip.group or clip
        while node in parents:
            parents[node] = parents.get(parents[node], parents[node])
            node = parents[node]
        return node

    for first, *others in links:
        for other in others:
            if root(other) != root(first):
                parents[root(other)] = root(first)
    return _by(clips, root)


def _by(clips: Iterable[Clip], key: Callable[[Clip], Hashable]) -> list[list[Clip]]:
    by_key = defaultdict(list)
    for clip in clips:
        by_key[key(clip)].append(clip)
    return [*by_key.values()]


def _alike(clips: Iterable[Clip], key: Callable[[Clip], Hashable]) -> list[list[Clip]]:
    """The sets of several clips that share a key. An empty key matches nothing."""
    firsts: dict[Hashable, Clip] = {}
    sets: dict[Clip, list[Clip]] = {}
    for clip in clips:
        with suppress(OSError):  # reported when the clip is decoded, with the other bad files
            if (found := key(clip)) and (first := firsts.setdefault(found, clip)) is not clip:
                sets.setdefault(first, [first]).append(clip)
    return [*sets.values()]


class _Name(NamedTuple):
    folder: str
    stem: str
    extension: str


type _Names = Mapping[Clip, _Name]


def _name(clip: Clip) -> _Name:
    """Its folder, stem and extension, in one case and one Unicode form."""
    folder, _, name = as_label(os.fspath(clip.file)).casefold().rpartition("/")
    stem, _, extension = name.rpartition(".")
    return _Name(folder, stem, f".{extension}")


# Copies


def _named_copies(clips: Sequence[Clip], names: _Names) -> Iterator[Sequence[Clip]]:
    """Within a class: ``x.wav`` and ``mp3/x.mp3``, or ``x7.wav`` and ``x7_16k.wav``."""
    sets = _alike(clips, lambda clip: names[clip].stem)
    are_copies = _are_copies(sets)
    yield from (own for own in sets if are_copies or len({names[c].extension for c in own}) > 1)
    by_stem = {names[clip].stem: clip for clip in clips if not clip.group}
    for stem, clip in by_stem.items():
        for cut in re.finditer(r"(?<=\d)[\W_]", stem):
            if (start := stem[: cut.start()]) in by_stem and start != clip.label.casefold():
                yield by_stem[start], clip


def _are_copies(namesakes: list[list[Clip]]) -> bool:
    """Whether clips of one name in several folders are one sound, as far as the first show."""
    pairs = [own[:2] for own in namesakes[:_NAMESAKES_TO_TRY]]
    alike = sum(_matches([_fine_spectrum(a)], [_fine_spectrum(b)]).item() for a, b in pairs)
    return bool(2 * alike > len(pairs))


def _converted_copies(clips: Sequence[Clip], names: _Names) -> Iterator[Sequence[Clip]]:
    """Within a class: clips that differ in their tags, or in format but not in fine spectrum."""
    by_size = defaultdict(list)
    for clip in clips:
        with suppress(OSError):
            by_size[names[clip].extension, os.path.getsize(clip.file)].append(clip)  # noqa: PTH202
    by_layout = defaultdict(list)
    for (extension, _), own in by_size.items():
        # Files of one size are taken to have one layout, which spares most headers.
        if extension != FRAMES_SUFFIX and (layout := next(filter(None, map(_layout, own)), None)):
            by_layout[extension, layout].append(own)

    seconds: dict[Hashable, dict[Clip, float]] = defaultdict(dict)
    for (extension, layout), sizes in by_layout.items():
        for suspects in _alike(chain(*sizes), _start) if len(sizes) > 1 else ():
            yield from _alike(suspects, _content)
        length = np.nan if layout.frames == UNKNOWN_LENGTH else layout.frames / layout.sample_rate
        format_ = extension, layout.sample_rate, layout.channels, layout.encoding
        seconds[format_] |= dict.fromkeys(chain(*sizes), length)
    spectra: dict[Clip, Floats] = {}
    for one, other in combinations(seconds.values(), 2):
        if not (firsts := _as_long_as(one, other)):
            continue
        others = _as_long_as(other, one)
        with ThreadPoolExecutor(_DECODERS) as pool:
            new = [clip for clip in (*firsts, *others) if clip not in spectra]
            spectra.update(zip(new, pool.map(_fine_spectrum, new), strict=True))
        columns = np.stack([spectra[clip] for clip in others])
        for block in batched(firsts, _ROWS_TO_COMPARE):
            for row, column in np.argwhere(_matches([spectra[clip] for clip in block], columns)):
                yield block[row], others[column]


def _matches(spectra: ArrayLike, others: ArrayLike) -> Array:
    """For each fine spectrum and each of the others, whether they are of one sound."""
    correlations = np.transpose(spectra, (1, 0, 2)) @ np.transpose(others, (1, 2, 0))
    return (correlations > _LEAST_CORRELATIONS).all(axis=0)


def _layout(clip: Clip) -> Layout | None:
    with suppress(InputError, OSError), open_audio(clip.sound) as audio:
        return audio.layout
    return None


def _start(clip: Clip) -> Hashable:
    with suppress(InputError), open_audio(clip.sound) as audio:
        return hash(next(audio.blocks(_START_SAMPLES)).tobytes())
    return None


def _as_long_as(seconds: dict[Clip, float], others: dict[Clip, float]) -> list[Clip]:
    """The clips that may be as long as one of the others. A length that is not known is NaN."""
    own, theirs = np.array([*seconds.values()]), np.sort([*others.values()])
    low, high = np.searchsorted(
        theirs, [own - _CODEC_PADDING_SECONDS, own + _CODEC_PADDING_SECONDS]
    )
    return [*compress(seconds, (low < high) | np.isnan(own) | np.isnan(theirs[-1]))]


def _fine_spectrum(clip: Clip) -> Floats:
    """Two unit vectors: whether the start's spectrum peaks or dips at each bin, and its levels.

    The first is noise, even for clips that sound alike, and it outlasts resampling, gain and
    codecs. The second parts other sounds over one noise. Both are zero for silence or a bad file.
    """
    rate, samples = 1, np.zeros(1, np.float32)
    with suppress(InputError, OSError), open_audio(clip.sound) as audio:
        rate = audio.sample_rate
        samples = next(audio.blocks(_SPECTRUM_SECONDS * rate))
    ramp = np.hanning(2 * min(rate // 20, len(samples) // 2)).reshape(2, -1)
    samples[: ramp.shape[1]] *= ramp[0]
    samples[len(samples) - ramp.shape[1] :] *= ramp[1]
    # Adding up the seconds samples the spectrum at whole hertz, whatever the rate.
    folded = np.pad(samples, (0, -len(samples) % rate)).reshape(-1, rate).sum(axis=0)
    levels = np.zeros(_SPECTRUM_HERTZ.stop + _SPECTRUM_HERTZ.step)
    spectrum = np.abs(np.fft.rfft(folded))[: len(levels)]
    levels[: len(spectrum)] = spectrum
    step = _SPECTRUM_HERTZ.step
    sides = np.roll(levels, step) * np.roll(levels, -step)
    signs = np.sign(levels**2 - sides)[_SPECTRUM_HERTZ]
    sums = levels + np.roll(levels, 1) + np.roll(levels, -1)
    vectors = np.array([signs - signs.mean(), sums[_SPECTRUM_HERTZ]], np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30
    return vectors


# Pieces


def _named_pieces(clips: Sequence[Clip], names: _Names) -> list[list[Clip]]:
    """The series such as ``rec7_001``, ``rec7_002`` whose name is that of a recording.

    A name only counts clips if it says no more than the label, if a whole class shares it, or if
    every class has it and no other name is of its kind, as with ``lab2_001`` and ``field_001``.
    """

    def shape(name: str) -> str:
        return re.sub(r"\d+", "0", name)

    series = _series(clips, names)
    sizes = Counter(clip.label for clip in clips)
    series_by_label = Counter(label for _, own in series for label in labels_of(own))
    spread = {(name, label) for name, own in series for label in labels_of(own)}
    classes_by_name = Counter(name for name, _ in spread)
    names_by_shape = Counter(map(shape, classes_by_name))

    def is_recording(name: str, own: list[Clip]) -> bool:
        shares = Counter(clip.label for clip in own)
        if all(count > _MOST_OF_A_CLASS * sizes[label] for label, count in shares.items()):
            return False
        is_collection = classes_by_name[name] == len(sizes) > 1 and names_by_shape[shape(name)] == 1
        return bool(
            _PIECE_WORD.search(names[own[0]].stem)
            or (re.search(r"\d", name) and not is_collection)
            or any(series_by_label[label] >= _LEAST_NAMES for label in shares)
        )

    series = [(name, own) for name, own in series if len(own) > 1]
    shapes = {shape(name) for name, own in series if is_recording(name, own)}
    return [own for name, own in series if shape(name) in shapes]


def _series(clips: Sequence[Clip], names: _Names) -> list[tuple[str, list[Clip]]]:
    """Clips whose names differ only in a number or a range of times, by the rest of the name."""
    stems = {clip: _without_other_numbers(names[clip].stem) for clip in clips}
    by_name = defaultdict(list)
    for own in _by(clips, attrgetter("label")):
        # A folder is a recording if the count starts again in the next: rec7/001, rec8/001.
        namesakes = _alike(own, lambda clip: names[clip].stem)
        restarts = any(len({names[c].extension for c in alike}) == 1 for alike in namesakes)
        by_folder = restarts and not _are_copies(namesakes)
        for clip in own:
            folder = names[clip].folder.rpartition("/")[2] if by_folder else ""
            if name := _series_name(stems[clip], folder, clip.label):
                by_name[name].append(clip)
    for name in [name for name, own in by_name.items() if len({*map(stems.get, own)}) == 1]:
        match = _TIME_RANGE.fullmatch(stems[first := by_name[name][0]])
        if match and float(match[2]) < float(match[3]):
            own = by_name.pop(name)
            by_name[_telling(match[1], first.label)] += own

    series = []
    for name, own in by_name.items():
        # Where dog/rec1_001 and cat/rec1_001 both exist, each class has a rec1 of its own.
        restarts = len({(c.label, stems[c]) for c in own}) > len({stems[c] for c in own})
        parts = _by(own, attrgetter("label")) if restarts else [own]
        series += [(name, part) for part in parts if name]
    return series


def _without_other_numbers(stem: str) -> str:
    """With any date and time as one word, and no decoration, since those count no pieces."""
    return _TIMESTAMP.sub(
        lambda time: "day" + re.sub(r"\D", "", time[0]), _DECORATION.sub("", stem)
    )


def _series_name(stem: str, folder: str, label: str) -> str:
    """What is left of a stem without the number of the piece; or else the folder's name."""
    for pattern in _NUMBERED:
        if match := pattern.fullmatch(stem):
            return _telling(match[1] or match[2], label) or _telling(folder, label)
    return ""


@lru_cache(maxsize=256)
def _telling(name: str, label: str) -> str:
    """The name as words, or nothing if it says no more than the label and words such as clip."""
    words, known = re.findall(r"[^\W_]+", name), re.findall(r"[^\W_]+", label.casefold())
    known.append("".join(known))
    if all(word in known or _COMMON_WORDS.fullmatch(word) for word in words):
        return ""
    return " ".join(word for word in words if not re.fullmatch(_PIECE, word))


def _continuous_pieces(clips: Sequence[Clip], names: _Names) -> Iterator[Sequence[Clip]]:
    """Within a class: neighbours by number whose waveforms run on into each other."""

    def numbers(clip: Clip) -> list[int]:
        return [*map(int, re.findall(r"\d+", names[clip].stem))]

    def pattern(clip: Clip) -> Hashable:
        folder, stem, extension = names[clip]
        return extension != FRAMES_SUFFIX and (folder, re.sub(r"\d+", "0", stem), extension)

    for run in _alike(clips, pattern):
        run.sort(key=numbers)
        yield from compress(pairwise(run), _joins(run))


def _joins(run: Sequence[Clip]) -> list[bool]:
    """Whether each clip runs on into the next. It is empty unless the run as a whole is pieces."""
    layouts = pairwise(map(_layout, run[: 2 * _JOINS_TO_TRY + 1]))
    if len(run) < 3 or all(a and b and _differ_in_length(a, b) for a, b in layouts):
        return []  # the evidence would fall short, so nothing need be decoded
    needed = max(_LEAST_EVIDENCE, (len(run) - 1) * _LEAST_MEAN_EVIDENCE)
    pairs, joined, total = pairwise(map(_ends, run)), [], 0.0
    for count in range(len(run) - 1):
        is_hopeless = total + (len(run) - 1 - count) * _MOST_EVIDENCE_FOR < needed
        if is_hopeless or (count >= _JOINS_TO_TRY and total < count / 4 - 3.5):
            return []  # the rest need not be decoded
        first, second = next(pairs)
        evidence = _join_evidence(first.tail, second.head)
        joined.append(evidence > 0)
        if evidence > _MOST_EVIDENCE_AGAINST:
            # Synthetic tones that all start alike join as well to their own start. Pieces do not.
            evidence -= max(0, *(_join_evidence(end.tail, first.head) for end in (first, second)))
        # Only cuts of one length speak for pieces.
        most = _MOST_EVIDENCE_FOR if first.length == second.length else -0.25
        total += min(max(evidence, _MOST_EVIDENCE_AGAINST), most)
    return joined if total >= needed else []


def _differ_in_length(one: Layout, other: Layout) -> bool:
    return one.frames != other.frames and UNKNOWN_LENGTH not in (one.frames, other.frames)


class _Ends(NamedTuple):
    head: Floats
    tail: Floats
    length: int


def _ends(clip: Clip) -> _Ends:
    """Its first and last samples, which are none if it cannot be read."""
    head = tail = np.empty(0, np.float32)
    with suppress(InputError, OSError), open_audio(clip.sound) as audio:
        for block in audio.blocks(2**20, _JOIN_SAMPLES):
            head, tail = head if len(head) else block[:_JOIN_SAMPLES], block[-_JOIN_SAMPLES:]
        return _Ends(head, tail, audio.position)
    return _Ends(head, tail, 0)


def _join_evidence(before: Floats, after: Floats) -> float:
    """The log likelihood ratio of one Gaussian process across the join, to two separate ones."""
    if min(len(before), len(after)) < _JOIN_SAMPLES or not (before.any() and after.any()):
        return 0.0
    power = (np.abs(np.fft.rfft(np.stack([before, after]) * _JOIN_WINDOW)) ** 2).sum(axis=0)
    lags = np.arange(2 * _JOIN_ORDER)
    covariance = np.fft.irfft(power)[abs(lags - lags[:, None])] / (0.75 * _JOIN_SAMPLES)
    factor = np.linalg.cholesky(covariance + 1e-9 * covariance[0, 0] * np.eye(len(lags)))

    # Each sample's surprise, given those before it: after the other clip's end, and after nothing.
    last, first = before[-_JOIN_ORDER:], after[:_JOIN_ORDER]
    orders = np.concatenate([last, first, first, last]).reshape(2, -1)
    surprises = np.linalg.solve(factor, orders.T).T ** 2 / 2 + np.log(factor.diagonal())
    return float(surprises[1, :_JOIN_ORDER].sum() - surprises[0, _JOIN_ORDER:].sum())
