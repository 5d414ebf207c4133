"""Compares two results of ``eval`` or ``crossval``, clip by clip."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fastasc.data.files import PathLike, as_path
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError
from fastasc.learning.paired_test import FEWEST_GROUPS, Difference, holm, paired_test
from fastasc.learning.run import truth_of

METRICS = {"accuracy": "accuracy", "tag_f1": "F1 over all tags", "event_f1": "F1 by event"}
"""What is compared, by its key in JSON and in words."""

_HOW_TO_MAKE = "Make one with --json, as in: fastasc crossval DATA --json > result.json"


@runtime_checkable
class Result(Protocol):
    """What ``evaluate`` or ``crossval`` returns."""

    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Comparison(Difference):
    """How a second result, ``b``, differs from a first, ``a``, on the same clips."""

    metric: str
    """``accuracy`` for labels, ``tag_f1`` for tags and ``event_f1`` for events."""
    names: tuple[str, str]
    clips: int
    groups: int
    better: int
    """On so many clips ``b`` makes fewer mistakes than ``a``."""
    worse: int
    classes: dict[str, Difference]
    """The F1 of each class that moved, the furthest first. Their p-values allow for the number of
    classes, by Holm's method."""

    @property
    def verdict(self) -> str:
        """One sentence on whether the difference is more than chance."""
        a, b = self.names
        if not self.difference:
            return f"{b} and {a} score the same, so there is no difference to tell from chance."
        points = f"{100 * abs(self.difference):.1f} points"
        side = "better" if self.difference > 0 else "worse"
        finding = f"{b} is {points} {side} than {a}"
        if self.groups < FEWEST_GROUPS:
            return (
                f"{finding}, but it takes at least {FEWEST_GROUPS} separate recordings to tell a "
                f"difference from chance, and the clips come from {self.groups}."
            )
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return f"{finding}, which {'is more than' if self.significant else 'may be'} chance ({p})."

    def to_dict(self) -> dict[str, Any]:
        classes = {k: asdict(v) | {"significant": v.significant} for k, v in self.classes.items()}
        verdict = {"significant": self.significant, "verdict": self.verdict}
        return asdict(self) | verdict | {"classes": classes}


class _Answer(NamedTuple):
    truth: tuple[str, str]
    path: str
    group: int
    counts: Counter[tuple[str, int]]
    """By class, and by the position in (marked, detected, hits). They add up over seeds."""


class _Answers(NamedTuple):
    name: str
    metric: str
    collar: float | None
    seeds: int
    clips: list[_Answer]
    """In an order that does not depend on the data set's."""


def compare(a: PathLike | Result, b: PathLike | Result) -> Comparison:
    """Test whether result ``b`` is better or worse than ``a`` by more than chance.

    Each is what ``evaluate`` or ``crossval`` returned, or a file of their ``--json``. Both must be
    of the same clips with the same labels, wherever those lay. Clips of one group count as one
    piece of evidence, and a cross-validation with several seeds is averaged over them.
    """
    first, second = _read(a, "A"), _read(b, "B")
    _require_same_clips(first, second)
    pairs = [*zip(first.clips, second.clips, strict=True)]
    groups = _joint_groups(pairs)

    overall = np.zeros((max(groups) + 1, 2, 3), np.int64)
    by_class: dict[str, dict[int, NDArray[np.int64]]] = defaultdict(
        lambda: defaultdict(lambda: np.zeros((2, 3), np.int64))
    )
    for group, pair in zip(groups, pairs, strict=True):
        for model, answer in enumerate(pair):
            for (label, kind), count in answer.counts.items():
                overall[group, model, kind] += count
                by_class[label][group][model, kind] += count

    tests = {label: paired_test(np.array([*own.values()])) for label, own in by_class.items()}
    raised = holm([test.p_value for test in tests.values()])
    classes = {k: replace(v, p_value=p) for (k, v), p in zip(tests.items(), raised, strict=True)}
    moved = sorted(classes, key=lambda label: (-abs(classes[label].difference), label))
    gains = [_mistakes(x) * second.seeds - _mistakes(y) * first.seeds for x, y in pairs]
    return Comparison(
        **vars(paired_test(overall)),
        metric=first.metric,
        names=(first.name, second.name),
        clips=len(pairs),
        groups=len(overall),
        better=sum(gain > 0 for gain in gains),
        worse=sum(gain < 0 for gain in gains),
        classes={label: classes[label] for label in moved if classes[label].difference},
    )


def _read(result: PathLike | Result, name: str) -> _Answers:
    if isinstance(result, Result):
        return _answers_in(result.to_dict(), name)
    path = as_path(result, "a result of evaluate or crossval, or the path of its JSON")
    if not path.is_file() and not path.is_fifo():
        raise InputError(f"There is no file {path}. {_HOW_TO_MAKE}")
    try:
        return _answers_in(json.loads(path.read_bytes()), str(path))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not the whole JSON of eval or crossval. {_HOW_TO_MAKE}"
        ) from error


def _answers_in(result: Mapping[str, Any], name: str) -> _Answers:
    if "accuracy" in result and "answers" not in result:
        raise InputError(
            f"{name} does not hold each clip's answer, as it is from before fastasc 0.4. "
            "Run its command again."
        )
    several = result.get("seeds", [])
    seeds = [each["answers"] for each in several if len(several) > 1] or [result["answers"]]
    clips = []
    for answers in zip(*seeds, strict=True):
        counts, answer = sum(map(_counts_of, answers), Counter()), answers[0]
        clips.append(_Answer(truth_of(answer), str(answer["path"]), int(answer["group"]), counts))
    is_tagged = isinstance(seeds[0][0]["label"], list)
    metric = "event_f1" if "event_f1" in result else "tag_f1" if is_tagged else "accuracy"
    # Files of a corpus may share a fingerprint, and are then told apart by their names.
    clips.sort(key=lambda clip: (clip.truth, PurePath(clip.path).name))
    return _Answers(name, metric, result.get("collar"), len(seeds), clips)


def _counts_of(answer: Mapping[str, Any]) -> Counter[tuple[str, int]]:
    if "counts" in answer:
        by_class = answer["counts"].items()
        return Counter({(label, k): int(row[k]) for label, row in by_class for k in range(3)})
    given = (answer["label"], answer["predicted"])
    marked, detected = ({*labels} if isinstance(labels, list) else {labels} for labels in given)
    sets = (marked, detected, marked & detected)
    return Counter((str(label), kind) for kind, labels in enumerate(sets) for label in labels)


def _mistakes(answer: _Answer) -> int:
    """Misses and false alarms: marked + detected − 2 · hits."""
    return sum(count * (1, 1, -2)[kind] for (_, kind), count in answer.counts.items())


def _require_same_clips(a: _Answers, b: _Answers) -> None:
    both = f"{a.name} and {b.name}"
    if a.metric != b.metric:
        raise InputError(
            f"{both} are of different tasks, scored by {METRICS[a.metric]} and by "
            f"{METRICS[b.metric]}. Score both models on the same data."
        )
    if a.collar != b.collar:
        raise InputError(
            f"{both} allow events to be off by {a.collar} s and by {b.collar} s. "
            "Score both with the same --collar."
        )
    contents = [Counter(clip.truth[0] for clip in each.clips) for each in (a, b)]
    if contents[0] != contents[1]:
        lines = [f"{both} are results on different clips, so they cannot be compared."]
        for own, extra in ((a, contents[0] - contents[1]), (b, contents[1] - contents[0])):
            if paths := sorted(clip.path for clip in own.clips if clip.truth[0] in extra):
                count = counted(extra.total(), "clip")
                lines.append(f"Only {own.name} has {count}: {some_of(paths)}.")
        raise InputError("\n".join([*lines, "Score both on the same files, with the same --fold."]))
    pairs = zip(a.clips, b.clips, strict=True)
    if relabelled := sorted(x.path for x, y in pairs if x.truth != y.truth):
        raise InputError(
            f"{both} give different true labels to {counted(len(relabelled), 'clip')}: "
            f"{some_of(relabelled)}. Score both against the same labels."
        )


def _joint_groups(pairs: Sequence[tuple[_Answer, _Answer]]) -> list[int]:
    """A number for each clip, which it shares with those that either result groups it with."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = [(2 * x.group, 2 * y.group + 1) for x, y in pairs]
    nodes, links = np.unique(ends, return_inverse=True)
    first, second = links.reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), (first, second)), shape=(len(nodes), len(nodes)))
    return [*connected_components(graph, directed=False)[1][first].tolist()]
