"""The result of cross-validating a tagger or a detector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastasc.learning.event_metrics import EventReport
from fastasc.learning.run import Run
from fastasc.learning.tag_metrics import TagReport


@dataclass(frozen=True, eq=False)
class FoldReports[Kind: (TagReport, EventReport)]:
    """A report on each fold's test part.

    The headline scores of ``pooled``, such as ``event_f1`` or ``mean_average_precision``, are
    its attributes too.
    """

    folds: tuple[int, ...]
    """Their numbers."""
    reports: tuple[Kind, ...]
    seed: int
    later_seeds: "tuple[FoldReports[Kind], ...]" = ()
    run: Run | None = None
    """How it was made."""

    @cached_property
    def pooled(self) -> Kind:
        """One report on all the folds' test parts."""
        return self.reports[0].pooled(self.reports)

    def __getattr__(self, name: str) -> float:
        if "reports" not in vars(self) or name not in self.reports[0].headline:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.pooled.headline[name]

    def to_dict(self) -> dict[str, Any]:
        runs: list[Any] = [self, *self.later_seeds]
        by_fold = zip(self.folds, self.reports, strict=True)
        return self.pooled.to_dict() | {
            "seed": self.seed,
            "folds": [{"fold": number, **report.headline} for number, report in by_fold],
            "seeds": [
                {"seed": run.seed, **run.pooled.headline}
                | ({"answers": run.pooled.answers} if self.later_seeds else {})
                for run in runs
            ],
            **(self.run.with_answers(self.pooled.answers) if self.run else {}),
        }
