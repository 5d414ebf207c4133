"""Times fastasc beside its peers, and prints a table for each job.

    python bench/compare.py [--device cuda] [JOB...]

Each contender's answer is checked before its time counts.
"""

import math
import os
from collections.abc import Callable, Iterator
from importlib.metadata import version

import click
import numpy as np

from fastasc.backend import select_backend
from fastasc.backend.protocol import Backend
from fastasc.benchmark import workloads
from fastasc.benchmark.timing import Work, time_side_by_side

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the GPU

from peers import with_jax, with_torch

OURS = "fastasc"
Table = tuple[str, dict[str, Work]]


def training(backend: Backend, device: str) -> Iterator[Table]:
    on_gpu = device == "cuda"
    for batch_size in (100, 256, 4096) if on_gpu else (100, 256):
        job, steps = (
            workloads.random_training(64, batch_size),
            128 if on_gpu else 3200 // batch_size,
        )
        contenders = {OURS: workloads.training(backend, job, steps)}
        for precision, bf16 in (("fp32", False), ("bf16", True)):
            contenders[f"PyTorch eager, {precision}"] = with_torch.training(
                job, steps, device, bf16=bf16, compiled=False
            )
            if bf16 or not on_gpu:
                name = f"PyTorch compiled{' and graphed' * on_gpu}, {precision}"
                contenders[name] = with_torch.training(
                    job, steps, device, bf16=bf16, compiled=True, graphed=on_gpu
                )
                contenders[f"JAX, {precision}"] = with_jax.training(job, steps, device, bf16=bf16)
        if on_gpu:
            from peers import with_cupy

            contenders |= {
                "PyTorch graphed, bf16": with_torch.training(
                    job, steps, device, bf16=True, compiled=False, graphed=True
                ),
                "CuPy with cuBLAS, fp32": with_cupy.training(job, steps),
                f"{OURS}, fp32": workloads.training(
                    select_backend("cuda", precision="fp32"), job, steps
                ),
                f"{OURS}, four networks": workloads.training(backend, job, steps, together=4),
            }
        for name, work in contenders.items():
            losses = (work.run() for _ in range(1024 // steps))
            assert any(loss < math.log(workloads.CLASSES) for loss in losses), (
                f"{name} learns nothing."
            )
        yield f"Training at batch {batch_size:,}, frames/s", contenders


def inference(backend: Backend, device: str) -> Iterator[Table]:
    on_gpu = device == "cuda"
    for clips in (1, 512) if on_gpu else (16,):
        job = workloads.random_training(clips, batch_size=1)
        contenders = {OURS: workloads.inference(backend, job.network, job.frames)}
        for mode, compiled in (("eager", False), ("compiled", True)):
            contenders[f"PyTorch {mode}, {'bf16' if on_gpu else 'fp32'}"] = with_torch.inference(
                job.network, job.frames, device, bf16=on_gpu, compiled=compiled
            )
        require_agreement(contenders, tolerance=5e-3)
        yield f"Frames to scores, {clips} × 30 s, frames/s", contenders


def logmel(backend: Backend, device: str) -> Iterator[Table]:
    bank = workloads.xu_bank()
    for clips in (1, 256) if device == "cuda" else (16,):
        audio = workloads.random_audio(clips, workloads.SAMPLE_RATE)
        contenders = {
            OURS: workloads.logmel(backend, audio),
            "torch.stft": with_torch.stft_logmel(audio, bank, device),
        }
        if device == "cuda":
            contenders["torchaudio"] = with_torch.torchaudio_logmel(audio, bank, device)
        else:
            from peers import with_librosa

            contenders["librosa"] = with_librosa.logmel(audio, bank)
        require_agreement(contenders, tolerance=1e-3)
        yield f"Log-mel, {clips} × 30 s, seconds of audio/s", contenders


def resampling(backend: Backend, device: str) -> Iterator[Table]:
    """Each has a filter of its own, so their answers differ."""
    audio = workloads.random_audio(64 if device == "cuda" else 16, workloads.SOURCE_RATE)
    contenders = {OURS: workloads.resampling(backend, audio)}
    if device == "cuda":
        contenders["torchaudio"] = with_torch.torchaudio_resampling(audio, device)
    else:
        from peers import with_librosa

        contenders["soxr, one thread"] = with_librosa.resampling(audio)
    yield f"44.1 to 16 kHz, {len(audio)} × 30 s, seconds of audio/s", contenders


def require_agreement(contenders: dict[str, Work], tolerance: float) -> None:
    ours = contenders[OURS].run()
    for name, work in contenders.items():
        np.testing.assert_allclose(work.run(), ours, atol=tolerance, equal_nan=False, err_msg=name)


JOBS: dict[str, Callable[[Backend, str], Iterator[Table]]] = {
    job.__name__: job for job in (training, inference, logmel, resampling)
}


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice(list(JOBS)))
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
def main(jobs: tuple[str, ...], device: str) -> None:
    backend = select_backend(device)
    print(f"{backend.description}; torch {version('torch')}, jax {version('jax')}")
    for job in jobs or JOBS:
        for title, contenders in JOBS[job](backend, device):
            rates = time_side_by_side(contenders, rounds=5 if device == "cuda" else 7)
            print(f"\n| {title} | Median | Range | fastasc ÷ this |\n|---|--:|--:|--:|")
            for name, rate in rates.items():
                print(
                    f"| {name} | {rate.median:,.0f} | {rate.low:,.0f}–{rate.high:,.0f} "
                    f"| {rates[OURS].median / rate.median:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
