"""Jobs on threads, processes and a Dask cluster give what they give here."""

import logging
import multiprocessing
import os
import pickle
import shutil
import signal
import socket
import sys
import tempfile
import threading
import warnings
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fastasc
from fastasc.backend import select_backend
from fastasc.workflows import crossval as folds
from fastasc.workflows import parallel
from tests.cli.test_commands import run
from tests.sounds import SMALL, tone, write, write_classes
from tests.test_manual import run_examples

QUICK = {"settings": SMALL, "epochs": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its two workers start in another folder than any test's."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client").get_executor()
        return
    processes = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))
    with (ThreadPoolExecutor if request.param == "threads" else processes)(2) as pool:
        pool.submit(int).result()
        yield pool


@pytest.fixture
def data(classes, tmp_path, monkeypatch):
    """By a relative path, with a silent clip, two bad ones and a long one at another rate."""
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(classes, Path("data"))
    write(folder / "hum/silent.wav", np.zeros(4000))
    write(folder / "beep/long.wav", tone(1500, 3, 44100), 44100)
    (folder / "hum/text.wav").write_text("not audio")
    (folder / "drone/phone.m4a").write_text("its remedy names the file")
    return folder


def observed(verb, *args, **options):
    """The result or the error, the warnings, and the progress of reading."""
    calls = []
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            result = verb(*args, progress=lambda *call: calls.append(call), **options)
        except fastasc.InputError as error:
            result = str(error)
    ours = [str(each.message) for each in warned if each.category is UserWarning]
    return result, ours, [call for call in calls if call[0] == "Reading"], calls[-1]


def files_under(folder):
    paths = (
        path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".resume"
    )
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def confidences(result):
    stages = (stage for each in result.seeds.values() for stage in each.stages)
    return [fold.report.confidence.tobytes() for stage in stages for fold in stage.folds]


def test_predictions_equal_local_ones(model, data, executor):
    here = observed(fastasc.predict, model, [data, "missing.wav"])
    assert observed(fastasc.predict, model, [data, "missing.wav"], executor=executor) == here
    assert sum("ffmpeg -i data/drone/phone.m4a" in (p.problem or "") for p in here[0]) == 1


def test_a_workers_warning_reaches_the_caller(model, tmp_path, executor):
    path = write(tmp_path / "cut.wav", tone(200))
    path.write_bytes(path.read_bytes()[:-4000])
    here, there = (observed(fastasc.predict, model, path, executor=e) for e in (None, executor))
    assert there == here and len(here[1]) == 1


def test_an_evaluation_equals_a_local_one(model, data, executor):
    here, there = (
        observed(fastasc.eval, model, data, skip_bad=True, executor=e) for e in (None, executor)
    )
    assert there[0].to_dict() == here[0].to_dict() and there[1:] == here[1:]
    assert len(here[1]) == 3


def test_features_equal_local_ones(model, data, executor):
    for name, options in {"frames": {}, "layer": {"model": model}}.items():
        here = observed(fastasc.features, data, f"here/{name}", **options)
        there = observed(fastasc.features, data, f"there/{name}", executor=executor, **options)
        assert there == here and "data/hum/text.wav" in here[0]
    assert files_under("there") == files_under("here") and len(files_under("here")) == 35


@pytest.mark.parametrize(("recipe", "seeds"), [("default", 2), ("dnn-gmm", 1)])
def test_a_cross_validation_equals_a_local_one(data, executor, recipe, seeds):
    crossval = partial(observed, fastasc.crossval, data, recipe=recipe, seeds=seeds, **QUICK)
    here, there = crossval(skip_bad=True), crossval(skip_bad=True, executor=executor)
    assert confidences(there[0]) == confidences(here[0])
    assert there[0].to_dict() == here[0].to_dict() and there[1:] == here[1:]
    assert crossval(executor=executor) == crossval()


class Fatal(Executor):
    """The worker that takes the third task dies in it, at its first use of ``function``."""

    def __init__(self, executor, module, function, mark):
        self._executor, self._count = executor, 0
        self._dying = partial(die_once, module, function, mark)

    def submit(self, task):
        self._count += 1
        return self._executor.submit(partial(self._dying, task) if self._count == 3 else task)


def die_once(module, function, mark, task):
    if not mark.exists():
        mark.touch()
        setattr(sys.modules[module], function, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    return task()


def test_a_worker_that_dies_while_writing_leaves_no_trace(classes, client, tmp_path):
    mark = tmp_path / "died"
    fatal = Fatal(client.get_executor(), "fastasc.workflows.features", "_header", mark)
    client.wait_for_workers(2)
    before = {*client.run(os.getpid).values()}
    fastasc.features(classes, tmp_path / "there", executor=fatal)
    fastasc.features(classes, tmp_path / "here")
    assert mark.exists() and {*client.run(os.getpid).values()} != before
    assert files_under(tmp_path / "there") == files_under(tmp_path / "here")


def test_a_worker_that_is_killed_among_the_folds_changes_nothing(classes, client):
    client.wait_for_workers(2)
    victims = [*client.run(os.getpid).values()][:1]

    def kill(task, done, total):
        if task == "Training" and done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    there = fastasc.crossval(
        classes, seeds=4, executor=client.get_executor(), progress=kill, **QUICK
    )
    assert not victims
    assert confidences(there) == confidences(fastasc.crossval(classes, seeds=4, **QUICK))


def test_the_commands_take_a_scheduler(model, classes, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fastasc.save(model, "m.npz")
    scheduler = f"--scheduler {client.scheduler.address}"
    for command in (
        f"predict m.npz {classes} --json",
        f"eval m.npz {classes}",
        f"features {classes} -o frames --force",
        f"crossval {classes} --epochs 1 --set hidden=16 --seeds 2 --device cpu",
    ):
        before = client.cluster.scheduler.n_tasks
        assert run(f"{command} {scheduler}").output == run(command).output
        assert client.cluster.scheduler.n_tasks >= before + 4
    assert "Leave out --scheduler" in run(f"predict m.npz x --timeline {scheduler}", 2).stderr


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:{port}", "pigeon://127.0.0.1:{port}", "127.0.0.1:abc", "''"]
)
@pytest.mark.parametrize("listens", [False, True])
def test_an_address_that_does_not_answer_is_bad_input(classes, monkeypatch, address, listens):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "_SECONDS_TO_ANSWER", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        address = address.format(port=ours.getsockname()[1])
        error = run(f"crossval {classes} --scheduler {address}", status=1).stderr.splitlines()[-1]
    assert "Error: No Dask scheduler answers at" in error and address in error


def test_a_missing_extra_is_named(classes, monkeypatch):
    monkeypatch.setattr("fastasc.extras.find_spec", lambda name: None)
    assert "the dask extra" in run(f"crossval {classes} --scheduler x", status=1).stderr


def test_a_client_is_not_an_executor(model, classes, client):
    with pytest.raises(fastasc.InputError, match=r"not a Client.*client\.get_executor\(\)"):
        fastasc.predict(model, classes, executor=client)


class Recording(Executor):
    """Runs so many tasks at once, and leaves the others pending."""

    def __init__(self, runs=sys.maxsize):
        self.tasks, self.futures, self._runs = [], [], runs

    def submit(self, task):
        self.tasks.append(pickle.dumps(task))
        self.futures.append(future := Future())
        if len(self.futures) <= self._runs:
            try:
                future.set_result(pickle.loads(self.tasks[-1])())
            except folds._OutOfReach as error:
                future.set_exception(error)
        return future


def test_ctrl_c_cancels_the_pending_tasks_and_few_are_ever_pending(model, classes):
    def interrupt(prediction):
        raise KeyboardInterrupt

    executor = Recording(runs=1)
    with pytest.raises(KeyboardInterrupt) as held:
        paths = [classes / "hum/0.wav"] * 20_000
        fastasc.predict(model, paths, device="cpu", executor=executor, on_result=interrupt)
    assert held.traceback and len(executor.futures) == parallel.MOST_AHEAD
    assert all(future.cancelled() for future in executor.futures[1:])


def test_a_fold_that_has_begun_ends_with_its_caller(classes, tmp_path, monkeypatch, interruptible):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run_fold, ended = folds._run_fold, []

    def interrupt_and_train(*arguments):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        with pytest.raises(folds._OutOfReach):
            run_fold(*arguments)
        ended.append(arguments)

    monkeypatch.setattr(folds, "_run_fold", interrupt_and_train)
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        fastasc.crossval(classes, settings=SMALL, epochs=10**5, device="cpu", executor=pool)
    assert len(ended) == 1 and not [*tmp_path.iterdir()]


@pytest.mark.parametrize(("threads", "used"), [(None, 1), (2, 2)])
def test_a_task_keeps_to_one_thread_unless_told(model, classes, monkeypatch, threads, used):
    asked = []

    def select(device, *, threads, precision):
        asked.append(threads)
        return select_backend(device, threads=threads, precision=precision)

    monkeypatch.setattr("fastasc.workflows.job.select_backend", select)
    fastasc.predict(model, classes, threads=threads, executor=Recording())
    assert asked == [used] * 4


def test_frames_are_sent_only_to_workers_that_cannot_map_them(classes, monkeypatch):
    crossval = partial(fastasc.crossval, classes, recipe="dnn", **QUICK)
    frame_bytes, here = 16 * 26 * 40 * 4, confidences(crossval())
    assert confidences(crossval(executor=(near := Recording()))) == here
    assert len(near.tasks) == 1 + 4 + 4 and sum(map(len, near.tasks)) < frame_bytes / 2

    def on_another_machine(examples, state):
        vars(examples).update(state, folder=state["folder"] / "absent")

    monkeypatch.setattr(folds._ExamplesOnDisk, "__setstate__", on_another_machine, raising=False)
    assert confidences(crossval(executor=(far := Recording()))) == here
    assert len(far.tasks[-1]) > frame_bytes


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "sounds", clips=2, seconds=0.1)
    assert [*run_examples("docs/scale.md")["result"].seeds] == [0, 1]
