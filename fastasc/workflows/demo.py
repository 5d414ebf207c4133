"""The main job, on synthetic scenes."""

from dataclasses import dataclass

from fastasc.backend import Device, Precision
from fastasc.data.files import PathLike, as_path
from fastasc.data.synthetic import write_scenes
from fastasc.errors import InputError
from fastasc.learning.metrics import Report
from fastasc.learning.model import Model
from fastasc.learning.model_file import save
from fastasc.workflows.evaluate import evaluate
from fastasc.workflows.progress import Progress
from fastasc.workflows.train import train

_NOTICE = "These scenes are synthetic. `fastasc demo` made them.\n"


@dataclass(frozen=True)
class Demo:
    model: Model
    report: Report
    """On recordings that the model has not heard."""


def demo(
    folder: PathLike = "demo",
    *,
    force: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    progress: Progress | None = None,
) -> Demo:
    """Write synthetic scenes to ``folder``, train ``model.npz`` there, and score it on fold 1.

    The folder must be new or empty. With ``force`` it may hold an earlier demo, which is replaced.
    """
    folder = as_path(folder, "a folder to write to")
    notice = folder / "SYNTHETIC.txt"
    folder.mkdir(parents=True, exist_ok=True)
    if not notice.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} holds other files. Name a new or empty folder for the demo.")
    if notice.exists() and not force:
        raise InputError(
            f"{folder} holds an earlier demo. "
            "Name another folder, or use --force (force=True) to replace it."
        )
    notice.write_text(_NOTICE, encoding="utf-8")
    write_scenes(folder)

    model = train(
        folder / "meta.csv",
        fold=1,
        recipe="hierarchical",
        taxonomy=folder / "taxonomy.csv",
        epochs=4,
        device=device,
        threads=threads,
        precision=precision,
        progress=progress,
    )
    # Not saved by train, whose checkpoint would block the next demo.
    save(model, folder / "model.npz", force=force)
    report = evaluate(
        model,
        folder / "meta.csv",
        fold=1,
        device=device,
        threads=threads,
        precision=precision,
        progress=progress,
    )
    assert isinstance(report, Report)
    return Demo(model, report)
