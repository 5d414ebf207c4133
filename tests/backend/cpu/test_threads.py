"""Threads change nothing but the time, and behave well towards the rest of the process."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.values import Clips
from fastasc.frontend.filters import mel_bank, polyphase
from tests.backend.cases import (
    assert_identical,
    noise,
    parameters,
    random_clips,
    random_training,
    textures,
)

BANK = mel_bank(16_000, n_fft=1024, win_length=640, hop_length=320, n_mels=40)


def large_training():
    """Enough work for every thread to be started."""
    shape = {"lengths": (700, 1, 950), "bands": 40, "context": 11, "hidden": (200, 150)}
    return random_training(**shape, batch_size=100, mixup=0.3, jitter=noise(40))


def everything(backend):
    training, samples = large_training(), random_clips((400_000, 5, 90_000))
    trainer = backend.trainer(training)
    trainer.run(20, 0.005)
    scores = backend.classifier(training.network).score(training.frames)
    return [
        *parameters(trainer.network()),
        trainer.take_loss(),
        scores.confidence,
        scores.votes,
        textures(backend, training.frames.take([0, 1, 2] * 20)),
        backend.logmel(samples, BANK).values,
        backend.resample(samples, polyphase(44_100, 16_000)).values,
    ]


def assert_same_as_one_thread(results):
    for actual, expected in zip(results, everything(CpuBackend(threads=1)), strict=True):
        assert np.isfinite(actual).all()
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("threads", [2, 3, 16, 61])
def test_results_do_not_depend_on_the_thread_count(threads):
    assert_same_as_one_thread(everything(CpuBackend(threads)))


def test_callers_may_share_a_backend():
    with ThreadPoolExecutor(3) as callers:
        for results in callers.map(everything, [CpuBackend(threads=4)] * 3):
            assert_same_as_one_thread(results)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_its_parents_backend():
    backend, forking = CpuBackend(threads=4), multiprocessing.get_context("fork")
    everything(backend)
    receiver, sender = forking.Pipe()
    child = forking.Process(target=lambda: sender.send(everything(backend)), daemon=True)
    child.start()
    assert receiver.poll(30)
    assert_same_as_one_thread(receiver.recv())
    child.join()


def test_many_short_calls_from_several_threads_agree():
    """Helpers are then offered work while they start, linger and end."""
    training = random_training(lengths=(7,), bands=40, context=11, hidden=(500, 500))
    expected = CpuBackend(1).classifier(training.network).score(training.frames).confidence

    def call(seed):
        classifier = CpuBackend(threads=3).classifier(training.network)
        for gap in np.random.default_rng(seed).choice([0, 0, 0, 3e-4, 1e-3], 300):
            assert_array_equal(classifier.score(training.frames).confidence, expected)
            time.sleep(gap)

    with ThreadPoolExecutor(3) as callers:
        list(callers.map(call, range(3)))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists a process's threads.")
def test_no_thread_outlasts_the_work_for_long():
    before, deadline = {*Path("/proc/self/task").iterdir()}, time.monotonic() + 30
    everything(CpuBackend(threads=4))
    while {*Path("/proc/self/task").iterdir()} - before:
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="This system has no affinity.")
def test_the_default_thread_count_follows_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert "1 thread," in CpuBackend().description
    finally:
        os.sched_setaffinity(0, cores)


def seconds_until_interrupted(call):
    """Python delivers the signal of a timer just as it delivers Ctrl-C."""
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            call()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    return time.process_time() - start


def test_a_signal_stops_training_between_two_steps():
    training = large_training()
    interrupted, stepwise = (CpuBackend(threads=1).trainer(training) for _ in range(2))
    assert seconds_until_interrupted(lambda: interrupted.run(50_000, 0.001)) < 1
    loss, shown = interrupted.take_loss(), 0.0
    while shown < loss * (1 - 1e-9):
        stepwise.run(1, 0.001)
        shown += stepwise.take_loss()
    for trainer in (interrupted, stepwise):
        trainer.run(1, 0.001)
    assert_identical(interrupted.network(), stepwise.network())


def test_a_signal_stops_a_long_front_end():
    bank = mel_bank(16_000, n_fft=8192, win_length=8192, hop_length=1, n_mels=1)
    samples = random_clips((2_000_000,))
    assert seconds_until_interrupted(lambda: CpuBackend(threads=1).logmel(samples, bank)) < 1


def test_the_caller_keeps_its_subnormal_numbers():
    CpuBackend().logmel(random_clips((1000,)), BANK)
    assert (np.float32(1e-37) / np.float32(1000)).view(np.int32) != 0


def test_frames_may_be_a_read_only_memory_map(tmp_path):
    training, backend = random_training(), CpuBackend()
    np.save(tmp_path / "frames.npy", training.frames.values)
    mapped = Clips.packed(np.load(tmp_path / "frames.npy", mmap_mode="r"), training.frames.lengths)
    trainers = [backend.trainer(each) for each in (training, replace(training, frames=mapped))]
    for trainer in trainers:
        trainer.run(3, 0.05)
    assert_identical(*(trainer.network() for trainer in trainers))
    assert_array_equal(textures(backend, mapped), textures(backend, training.frames))


def test_opening_the_backend_does_not_import_scipy():
    code = (
        "import sys, fastasc.backend as b; b.select_backend('cpu'); print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
