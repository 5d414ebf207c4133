import shutil
import signal
import statistics
import threading
import time
from functools import partial

import numpy as np
import pytest

import fastasc
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.cli.reports import cross_validation
from tests.sounds import SMALL, write_classes


@pytest.fixture
def side_by_side(monkeypatch):
    monkeypatch.setattr(CpuBackend, "jobs", 4)


def assert_folds_are_as_if_alone(classes, device, recipe):
    options = {"taxonomy": classes / "taxonomy.csv", "settings": SMALL, "epochs": 2, "seed": 3}
    options["recipe"] = recipe
    result = fastasc.crossval(classes, device=device, **options)
    assert result.fold_numbers == (1, 2, 3, 4)
    for fold, report in result.folds.items():
        model = fastasc.train(classes, fold=fold, device=device, **options)
        assert model.history == tuple(stage.folds[fold - 1].record for stage in result.stages)
        alone = fastasc.eval(model, classes, fold=fold, device=device)
        np.testing.assert_array_equal(report.confusion, alone.confusion)
        assert report.log_loss == pytest.approx(alone.log_loss, rel=1e-5)


@pytest.mark.parametrize("recipe", ["default", "hierarchical"])
def test_folds_side_by_side_equal_folds_alone(classes, side_by_side, recipe):
    assert_folds_are_as_if_alone(classes, "cpu", recipe)


def test_each_stage_is_scored_on_its_own_level(classes):
    result = fastasc.crossval(
        classes, recipe="hierarchical", taxonomy=classes / "taxonomy.csv", settings=SMALL
    )
    assert [(s.name, len(s.folds[0].report.labels)) for s in result.stages] == [
        ("dnn1", 2),
        ("dnn2", 4),
        ("dnn3", 4),
    ]
    assert result.accuracy == 1 and result.pooled.clips == 16
    assert all(stage.frame_accuracy > 0.95 for stage in result.stages)


def test_a_copy_across_folds_is_pointed_out(tmp_path):
    shutil.copy(write_classes(tmp_path) / "hum/0.wav", tmp_path / "hum/0 copy.wav")
    rows = [f"{p},{p.parent.name},{1 + (p.stem > '0')}\n" for p in sorted(tmp_path.glob("*/*.wav"))]
    (tmp_path / "meta.csv").write_text("path,label,fold\n" + "".join(rows))
    with pytest.warns(UserWarning, match=r"test clips have a copy.*0 copy\.wav, .*0\.wav\."):
        fastasc.crossval(tmp_path, settings=SMALL, epochs=1)


def test_each_of_several_seeds_gives_what_it_gives_alone(tmp_path):
    noise = np.random.default_rng(0).normal(size=(24, 20, 8))
    for index, frames in enumerate(noise):
        (tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        np.save(tmp_path / "ab"[index % 2] / f"{index}.npy", frames)
    crossval = partial(fastasc.crossval, tmp_path, settings={"hidden": (16,)}, epochs=1)
    result, alone = crossval(seed=5, seeds=3), {seed: crossval(seed=seed) for seed in (5, 6, 7)}
    assert [each.to_dict() for each in result.seeds.values()] == [
        each.to_dict() for each in alone.values()
    ]
    scores = [each.accuracy for each in alone.values()]
    mean, deviation = statistics.mean(scores), statistics.stdev(scores)
    assert deviation and alone[5].over_seeds() == (scores[0], None)
    described = result.to_dict()
    assert described.pop("over_seeds") == pytest.approx({"mean": mean, "deviation": deviation})
    assert [(s["seed"], s["accuracy"]) for s in described.pop("seeds")] == [
        *zip(alone, scores, strict=True)
    ]
    assert described == alone[5].to_dict()
    *first, _, table, verdict = cross_validation(result)
    assert first == cross_validation(alone[5]) and len(table.splitlines()) == 6
    assert (
        f"{100 * mean:.1f} % over 3 seeds" in verdict and f"{100 * deviation:.1f} points" in verdict
    )
    with pytest.raises(fastasc.InputError, match="seeds must be a whole number from 1"):
        crossval(seeds=0)


def test_ctrl_c_stops_every_fold_promptly(classes, side_by_side, interruptible):
    interrupted = []

    def interrupt(task, done, total):
        # Late enough that the main thread only waits: Python drops an interrupt in a finaliser.
        if task == "Training" and done > 20_000 and not interrupted:
            interrupted.append(time.monotonic())
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        fastasc.crossval(classes, settings=SMALL, epochs=10**5, progress=interrupt, device="cpu")
    assert time.monotonic() - interrupted[0] < 5
    assert not [thread for thread in threading.enumerate() if "fold" in thread.name]
