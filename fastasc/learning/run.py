"""The part of a result by which it can be repeated, and compared with another clip by clip."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastasc.data.dataset import Clip
from fastasc.data.groups import groups_of
from fastasc.learning.recipe import Recipe
from fastasc.learning.recipe_file import as_table


@dataclass(frozen=True)
class Run:
    """How a result of ``eval`` or ``crossval`` was made."""

    command: str
    recipe: Recipe
    seed: int
    device: str
    """The GPU's name, or the CPU's instruction set."""
    precision: str
    options: Mapping[str, object] = field(default_factory=dict)
    """The files and the other choices that bear on the result. Those that are None were not set."""

    def with_answers(self, answers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The keys ``run`` and ``answers`` of a result's JSON."""
        from importlib.metadata import version  # it is slow to import

        run = {
            "command": self.command,
            "version": version("fastasc"),
            "recipe": as_table(self.recipe),
            "seed": self.seed,
            "device": self.device,
            "precision": self.precision,
            "data_hash": _hash_of(answers),
        }
        return {"run": run | dict(self.options), "answers": answers}


def answers_of(clips: Sequence[Clip], answers: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each clip's answer, with the path, the fingerprint and the number of the clip's group."""
    groups = {clip: number for number, group in enumerate(groups_of(clips)) for clip in group}
    return [
        {"path": str(clip.file), "fingerprint": f"{clip.fingerprint:016x}", "group": groups[clip]}
        | dict(answer)
        for clip, answer in zip(clips, answers, strict=True)
    ]


def truth_of(answer: Mapping[str, Any]) -> tuple[str, str]:
    """What two results must share to be of the same clip: its content, and its true labels."""
    return answer["fingerprint"], repr(answer["label"])


def _hash_of(answers: Iterable[Mapping[str, Any]]) -> str:
    """It depends neither on the clips' order nor on where they lie."""
    from hashlib import blake2b

    return blake2b(ascii(sorted(map(truth_of, answers))).encode(), digest_size=8).hexdigest()
