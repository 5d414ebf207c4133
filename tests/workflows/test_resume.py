import errno
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastasc
from fastasc import LEAF, PARENT, InputError, LogMel, Recipe, Stage
from fastasc.backend.cpu.trainer import CpuTrainer
from fastasc.backend.cuda.trainer import CudaTrainer
from fastasc.workflows import job
from tests.conftest import open_backend
from tests.sounds import SMALL, tone, weights_of, write, write_classes

# 104 steps an epoch, in slices of 32, so that checkpoints fall within epochs.
SHAPE = {"epochs": 2, "batch_size": 4, "mixup": 0.3, "gain": 3, "learning_rate": 0.002}
RECIPE = Recipe(
    LogMel(bands=8, context=3),
    [
        Stage("coarse", {PARENT: 1}, hidden=(8,), **SHAPE),
        Stage("fine", {LEAF: 0.6, PARENT: 0.4}, hidden=(8, 8), frozen=1, **SHAPE),
    ],
    calibrate=True,
)
KILLED_MIDWAY = """
import os, signal, sys, fastasc.learning.checkpoint
fastasc.learning.checkpoint.SECONDS_BETWEEN_SAVES = 0
def kill(task, done, total):
    if task == "Training" and done > total / 2:
        os.kill(os.getpid(), signal.SIGKILL)
fastasc.train(*sys.argv[1:], device="cpu", progress=kill)
"""


def train(data, output=None, **options):
    defaults = {"recipe": RECIPE, "taxonomy": data / "taxonomy.csv", "device": "cpu"}
    return fastasc.train(data, output, **defaults | options)


def stop(data, output, share, failure=KeyboardInterrupt, **options):
    def fail(task, done, total):
        if task == "Training" and done >= share * total:
            raise failure

    with pytest.raises(failure) as raised:
        train(data, output, progress=fail, **options)
    return raised.value


def assert_same(model, expected):
    np.testing.assert_array_equal(weights_of(model), weights_of(expected))
    assert (model.history, model.head.inverse_temperature) == (
        expected.history,
        expected.head.inverse_temperature,
    )


@pytest.fixture(scope="module")
def unbroken(classes):
    return train(classes)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "m.npz"


@pytest.fixture
def checkpoint(classes, output):
    stop(classes, output, 0.2)
    return output.with_name("m.npz.checkpoint")


@pytest.fixture
def always_due(monkeypatch):
    monkeypatch.setattr("fastasc.learning.checkpoint.SECONDS_BETWEEN_SAVES", 0)


@pytest.mark.usefixtures("always_due")
@pytest.mark.parametrize("share", [0.01, 0.1, 0.2, 0.35, 0.7, 1])
def test_a_run_goes_on_from_any_stage_to_the_same_model(classes, unbroken, output, share):
    stop(classes, output, share, RuntimeError)
    reports = []
    model = train(classes, output, resume=True, progress=lambda *r: reports.append(r))
    assert_same(model, unbroken)
    (_, first, total), *_, (_, last, _) = (r for r in reports if r[0] == "Training")
    assert first >= share * total - 32 and last == total
    assert [*output.parent.iterdir()] == [output]


@pytest.mark.usefixtures("always_due")
def test_a_run_survives_many_stops_with_and_without_a_plot(classes, unbroken, output):
    stop(classes, output, 0.05, plot=output.with_name("curves.png"))
    for share in (0.2, 0.6):
        stop(classes, output, share, resume=True)
    assert_same(train(classes, output, resume=True, plot=output.with_name("c.png")), unbroken)


@pytest.mark.usefixtures("always_due")
def test_each_device_goes_on_to_the_same_model(backend, tmp_path, output, monkeypatch):
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: backend)
    data = write_classes(tmp_path / "data", clips=2, seconds=0.1)
    options = {"recipe": "dnn", "settings": SMALL, "epochs": 20}
    stop(data, output, 0.5, **options)
    assert_same(train(data, output, resume=True, **options), train(data, **options))


def test_a_killed_process_resumes_and_spares_the_earlier_model(classes, unbroken, output):
    fastasc.save(unbroken, output)
    killed = subprocess.run([sys.executable, "-c", KILLED_MIDWAY, classes, output], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert_same(fastasc.load(output), unbroken)
    assert output.with_name("m.npz.checkpoint").exists()
    resumed = fastasc.train(classes, output, resume=True, device="cpu")
    assert_same(resumed, fastasc.train(classes, device="cpu"))


def test_ctrl_c_leaves_a_checkpoint_before_any_is_due(classes, unbroken, output):
    assert "--resume" in stop(classes, output, 0.5).__notes__[0]
    assert_same(train(classes, output, resume=True), unbroken)


def test_a_full_disk_keeps_the_last_checkpoint(classes, unbroken, output, checkpoint, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*checkpoint"):
        patch.setattr("fastasc.learning.checkpoint.SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(os, "fsync", full)
        train(classes, output, resume=True)
    assert [*output.parent.iterdir()] == [checkpoint]
    assert_same(train(classes, output, resume=True), unbroken)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resume": False}, "unfinished run.\nAdd --resume"),
        ({"seed": 1}, "seed was 0, not 1"),
        ({"epochs": 3}, r"coarse\.epochs was 2, not 3"),
        ({"recipe": "dnn"}, "recipe was coarse > fine, not dnn"),
        ({"fold": 1}, "the clips"),
    ],
)
def test_another_run_neither_uses_nor_harms_it(classes, output, checkpoint, options, message):
    before = checkpoint.read_bytes()
    with pytest.raises(InputError, match=message):
        train(classes, output, **{"resume": True} | options)
    assert checkpoint.read_bytes() == before


@pytest.mark.usefixtures("checkpoint")
def test_data_may_move_but_not_change(classes, unbroken, output, tmp_path):
    moved = shutil.copytree(classes, tmp_path / "moved")
    write(moved / "hum/0.wav", tone(200, seed=99))
    with pytest.raises(InputError, match="the clips"):
        train(moved, output, resume=True)
    shutil.copy(classes / "hum/0.wav", moved / "hum")
    assert_same(train(moved, output, resume=True), unbroken)


def test_another_versions_checkpoint_is_named_as_such_and_kept(
    classes, output, checkpoint, monkeypatch
):
    monkeypatch.setattr("fastasc.learning.checkpoint._LAYOUT", 99)
    with pytest.raises(InputError, match="from another version"):
        train(classes, output, resume=True)
    assert checkpoint.exists()


def test_damage_is_refused_or_harmless(classes, unbroken, output, checkpoint):
    whole = checkpoint.read_bytes()

    @settings(max_examples=40, derandomize=True, deadline=None)
    @given(place=st.integers(0, len(whole) - 1), flip=st.integers(1, 255), cut=st.booleans())
    def check(place, flip, cut):
        content = bytearray(whole)
        content[place] ^= flip
        checkpoint.write_bytes(content[:place] if cut else content)
        try:
            assert_same(train(classes, output, resume=True), unbroken)
        except InputError as error:
            assert f"{checkpoint} is damaged" in str(error)

    check()


def test_resuming_nothing_starts_afresh(classes, unbroken, output):
    with pytest.warns(UserWarning, match="starts afresh"):
        assert_same(train(classes, output, resume=True), unbroken)
    with pytest.raises(InputError, match="name the output"):
        train(classes, resume=True)


@pytest.mark.usefixtures("always_due")
def test_a_run_that_diverges_leaves_nothing_in_the_way(classes, output):
    with pytest.raises(InputError, match="diverged"):
        train(classes, output, settings={"fine.learning_rate": 1e9})
    assert not [*output.parent.iterdir()]


def test_only_a_plot_takes_the_loss_within_an_epoch(classes, output, monkeypatch):
    def waits(**options):
        calls.clear()
        model = train(classes, output, recipe="dnn", settings=SMALL, epochs=1, **options)
        return model, len(calls)

    calls, take_loss = [], CpuTrainer.take_loss
    monkeypatch.setattr(CpuTrainer, "take_loss", lambda self: calls.append(1) or take_loss(self))
    (plain, few), (plotted, many) = waits(), waits(plot=output.with_name("curves.svg"))
    assert (few, many) == (1, 13)
    assert_same(plotted, plain)


@pytest.mark.emulated
@pytest.mark.usefixtures("always_due")
def test_no_checkpoint_makes_a_gpu_wait_within_an_epoch(tmp_path, output, monkeypatch):
    calls, take_loss = [], CudaTrainer.take_loss
    monkeypatch.setattr(CudaTrainer, "take_loss", lambda self: calls.append(1) or take_loss(self))
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: open_backend("emulated", "fp32"))
    data = write_classes(tmp_path / "data", clips=2, seconds=0.1)
    model = train(data, output, recipe="dnn", settings=SMALL | {"batch_size": 1}, epochs=1)
    assert model.history[0].steps > 32 and len(calls) == 1
