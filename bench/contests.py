"""fastasc and its peers, ready to be timed on data in memory. Each answer is checked first.

A peer with several settings enters once for each, which is named in brackets.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from peers import with_jax, with_torch
from peers.cores import OWN, SPLIT, THREADS, WAYS
from peers.with_torch import precisions
from threadpoolctl import threadpool_limits

from fastasc import Dataset, LogMel, ops, predict, train
from fastasc.backend import select_backend
from fastasc.backend.filters import MelBank
from fastasc.backend.protocol import Backend
from fastasc.backend.training import Training
from fastasc.backend.values import Array, Clips, Network
from fastasc.benchmark import plain, workloads
from fastasc.benchmark.plain import require_close
from fastasc.benchmark.timing import Work
from fastasc.benchmark.workloads import CLIP_SECONDS, MFCC, SAMPLE_RATE, SOURCE_RATE, XU

OURS = "fastasc"
Contenders = dict[str, Work]
_MOST_STEPS_TO_LEARN = 2**13


def training(job: Training, steps: int, device: str, *, compiled: bool = True) -> Contenders:
    """The peers get their frames stacked and normalised. Each must come to beat a guess."""
    contenders = {name: workloads.training(b, job, steps) for name, b in _ours(device).items()}
    for precision, bf16 in precisions(device).items():
        if device == "cuda":
            styles = ["eager", "graphed", "compiled and graphed"] if bf16 else ["eager"]
        else:
            styles = ["eager", "by hand", "compiled"] if compiled else ["by hand"]
        for style in styles:
            work = with_torch.training(job, steps, device, style, bf16=bf16)
            contenders[f"PyTorch {style}, {precision}"] = work
        if bf16 or device == "cpu":
            contenders[f"JAX, {precision}"] = with_jax.training(job, steps, device, bf16=bf16)
    if device == "cuda":
        from peers import with_cupy

        contenders["CuPy with cuBLAS, fp32"] = with_cupy.training(job, steps)
        four = workloads.training(select_backend(device), job, steps, together=4)
        contenders[f"{OURS}, four networks"] = four
    for name, work in contenders.items():
        losses = (work.run() for _ in range(_MOST_STEPS_TO_LEARN // steps))
        if not any(loss < math.log(job.network.heads[0]) for loss in losses):
            raise SystemExit(f"{name} learns nothing.")
    return contenders


def training_ceilings(network: Network, device: str) -> Contenders:
    """The frames that a library's large products would allow, if a step held nothing else."""
    products = {
        f"Ceiling, {precision} (PyTorch's product)": with_torch.products(device, bf16=bf16)
        for precision, bf16 in precisions(device).items()
    }
    if device == "cpu":
        operands = np.random.default_rng(0).random((2, THREADS, 1024, 1024), np.float32)
        products["Ceiling, fp32 (NumPy's product)"] = Work(
            lambda: list(WAYS[SPLIT](np.matmul, *operands)), THREADS * 2 * 1024**3
        )
    per_frame = workloads.training_operations(network)
    return {name: replace(work, items=work.items / per_frame) for name, work in products.items()}


def inference(network: Network, frames: Clips, device: str, *, compiled: bool = True) -> Contenders:
    contenders = {n: workloads.inference(b, network, frames) for n, b in _ours(device).items()}
    ways = WAYS if device == "cpu" and len(frames) > 1 else {OWN: map}
    for (precision, bf16), way in product(precisions(device).items(), ways):
        for style in ["eager", *["compiled"] * (compiled and way == OWN)]:
            work = with_torch.inference(network, frames, device, style, ways[way], bf16=bf16)
            contenders[f"PyTorch, {precision} ({style}, {way})"] = work
    if device == "cpu":
        from peers import with_onnxruntime

        for way, each in ways.items():
            work = with_onnxruntime.inference(network, frames, each, THREADS if way == OWN else 1)
            contenders[f"onnxruntime, fp32 ({way})"] = work
    expected = plain.forward(network, frames.take([-1]))[-1].mean(axis=0, keepdims=True)
    for name, work in contenders.items():
        exact = "fp32" in name or len(precisions(device)) == 1
        require_close(name, work.run(), expected, tolerance=1e-4 if exact else 0.03)
    return contenders


def logmel(clips: int, device: str, front_end: LogMel = XU, *, mfcc: bool = False) -> Contenders:
    """With ``mfcc``, each peer's log-mel goes on through NumPy."""
    backend, bank, rate = select_backend(device), front_end.bank, front_end.sample_rate
    audio = workloads.random_audio(clips, rate)
    finish = partial(plain.cepstra, layout=MFCC) if mfcc else np.asarray
    ours = workloads.mfcc(backend, audio) if mfcc else workloads.logmel(backend, audio, front_end)
    contenders, banks = {OURS: ours}, {}
    if device == "cuda":
        for name, function in (
            ("torch.stft", with_torch.stft_logmel(bank, device)),
            ("torchaudio", with_torch.torchaudio_logmel(bank)),
        ):
            contenders[name] = _on_gpu(function, audio)
    else:
        from peers.front_ends import mels

        for (peer, mel), way in product(mels(front_end).items(), WAYS):
            name = f"{peer} ({way})"
            contenders[name] = _by_clip(lambda x, mel=mel: finish(mel.of(x)), audio, rate, way)
            banks[name] = mel.bank
    for name, work in contenders.items():
        expected = finish(plain.logmel(audio[-1], banks.get(name, bank)))
        require_close(name, _on_host(backend, work.run()), expected, tolerance=1e-3)
    return contenders


def short_clips(clips: int, device: str) -> Contenders:
    """Log-mel of one-second clips, through each library's own function."""
    batch = workloads.random_audio(-(-clips // CLIP_SECONDS), SAMPLE_RATE).values
    batch = batch[: clips * SAMPLE_RATE].reshape(clips, -1)
    peer = (
        with_torch.torchaudio_logmel(XU.bank)
        if device == "cuda"
        else with_torch.stft_logmel(XU.bank, device)
    )
    functions = {
        OURS: partial(ops.logmel, sample_rate=SAMPLE_RATE),
        "torchaudio" if device == "cuda" else "torch.stft": peer,
    }
    contenders = {name: with_torch.on_batch(f, batch, device, 1) for name, f in functions.items()}
    for name, work in contenders.items():
        require_close(name, work.run().cpu().numpy(), plain.logmel(batch[-1], XU.bank), 1e-3)
    return contenders


def short_against_long(seconds: int) -> dict[str, Contenders]:
    """For two functions on one thread: the same sound as one clip, and in clips of a second."""
    long = workloads.random_audio(-(-seconds // CLIP_SECONDS), SAMPLE_RATE).values
    clips = [*(long := long[: seconds * SAMPLE_RATE]).reshape(seconds, -1)]
    data = Dataset.from_arrays(clips[:40], ["one", "other"] * 20, SAMPLE_RATE)
    options = {"sample_rate": SAMPLE_RATE, "threads": 1}
    logmel = partial(ops.logmel, **options)
    label = partial(predict, train(data, epochs=1, device="cpu"), device="cpu", **options)
    return {
        "`logmel`": {
            f"{OURS}, one long clip": Work(partial(logmel, long), seconds),
            "Clips of 1 s, call by call": Work(lambda: [*map(logmel, clips)], seconds),
            "Clips of 1 s, as one list": Work(partial(logmel, clips), seconds),
        },
        "`predict`": {
            f"{OURS}, one long clip": Work(partial(label, [long]), seconds),
            "Clips of 1 s, as one list": Work(partial(label, clips), seconds),
        },
    }


def resampling(clips: int, device: str) -> Contenders:
    backend, audio = select_backend(device), workloads.random_audio(clips, SOURCE_RATE)
    contenders = {OURS: workloads.resampling(backend, audio)}
    if device == "cuda":
        peer = with_torch.torchaudio_resampling()
        contenders["torchaudio"] = _on_gpu(peer, audio)
    else:
        from peers.front_ends import resample

        peer = partial(resample, rate=SOURCE_RATE)
        contenders["soxr"] = _by_clip(peer, audio, SOURCE_RATE, SPLIT)
    ours = backend.to_host(contenders[OURS].run())[-SAMPLE_RATE:]
    for name, work in contenders.items():
        theirs = _on_host(backend, work.run())[-SAMPLE_RATE:]
        require_alike_after_resampling(name, plain.logmel(theirs, XU.bank), ours, XU.bank)
    return contenders


def require_alike_after_resampling(name: str, frames: Array, samples: Array, bank: MelBank) -> None:
    """In the lower half of the bands, as each resampler has a filter of its own."""
    expected = plain.logmel(samples[-SAMPLE_RATE:], bank)[10:]
    require_close(name, *(each[:, : bank.bands // 2] for each in (frames, expected)), 0.01)


def gmm(clips: int, steps: int, device: str) -> Contenders:
    """When scikit-learn is split among threads, each fits a class of its own."""
    from peers import with_sklearn

    frames, start = workloads.random_frames(clips, MFCC.width), workloads.random_mixture()
    ours = workloads.em(select_backend(device), frames, start, steps)

    def fit(way: str) -> Array:
        classes = [frames.values] * (1 if way == OWN else THREADS)
        with threadpool_limits(THREADS if way == OWN else 1, "blas"):
            return [*WAYS[way](lambda own: with_sklearn.em(own, start, steps), classes)][-1]

    contenders = {OURS: ours} | {
        f"scikit-learn ({way})": Work(
            partial(fit, way), ours.items * (1 if way == OWN else THREADS)
        )
        for way in WAYS
    }
    expected = ours.run()
    for name, work in contenders.items():
        require_close(name, work.run(), expected, tolerance=1e-3)
    return contenders


def _ours(device: str) -> dict[str, Backend]:
    """At each precision that it has here."""
    auto, fp32 = select_backend(device), select_backend(device, precision="fp32")
    return {OURS: auto, f"{OURS}, fp32": fp32} if auto.precision == "bf16" else {OURS: auto}


def _by_clip(function: Callable, audio: Clips, rate: int, way: str) -> Work:
    """Counts seconds of audio. Its run returns the last clip's result."""
    clips = [audio[clip] for clip in range(len(audio))]
    return Work(lambda: [*WAYS[way](function, clips)][-1], audio.total / rate)


def _on_gpu(function: Callable, audio: Clips) -> Work:
    return with_torch.on_batch(function, audio.values.reshape(len(audio), -1), "cuda", CLIP_SECONDS)


def _on_host(backend: Backend, result: Array) -> Array:
    return (
        result.cpu().numpy() if isinstance(result, with_torch.Tensor) else backend.to_host(result)
    )
