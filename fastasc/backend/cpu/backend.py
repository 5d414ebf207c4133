"""The backend protocol on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.cpu.banded_filter import band_filter
from fastasc.backend.cpu.batches import stack
from fastasc.backend.cpu.classifier import CpuClassifier
from fastasc.backend.cpu.fft_plan import plan_real_fft
from fastasc.backend.cpu.machine import Machine, instruction_sets
from fastasc.backend.cpu.mixtures import CpuMixtures
from fastasc.backend.cpu.panels import to_panels
from fastasc.backend.cpu.perceptron import CpuPerceptron, cross_entropy
from fastasc.backend.cpu.spectral_filter import SpectralFilter, spectral_filter
from fastasc.backend.cpu.trainer import CpuTrainer
from fastasc.backend.degradation import Degradations
from fastasc.backend.filters import LOG_FLOOR, Gate, MelBank, Polyphase
from fastasc.backend.mixture import Mixtures
from fastasc.backend.multiscale import Pools, contrasts_width
from fastasc.backend.texture import TextureLayout
from fastasc.backend.training import Objective, Training
from fastasc.backend.values import Array, Clips, Floats, Indices, Layer, Network, Window

if TYPE_CHECKING:
    from fastasc.backend.cpu.compiled import Fft, Kernels, MelTransform

__all__ = ["CpuBackend", "instruction_sets"]

_THREADS_PER_JOB = 4
"""Threads that share one small network wait for each other; separate trainers do not."""


class CpuBackend:
    """Calls made at the same time divide ``threads`` among them."""

    def __init__(
        self, threads: int | None = None, fp32: bool = False, *, instruction_set: str | None = None
    ) -> None:
        self._machine = machine = Machine(threads, instruction_set, fp32=fp32)
        self._settings = machine.kernels, machine.threads, fp32

    def __eq__(self, other: object) -> bool:
        """So that a model finds its weights laid out already, though each job opens the CPU."""
        return type(other) is type(self) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash(self._settings)

    @property
    def description(self) -> str:
        return self._machine.description

    @property
    def precision(self) -> Literal["fp32", "bf16"]:
        return "bf16" if self._machine.bf16 else "fp32"

    @property
    def processor(self) -> str:
        return self._machine.instruction_set

    @property
    def jobs(self) -> int:
        threads = self._machine.threads  # a second job fills the gaps that Python's work leaves
        return max(threads // _THREADS_PER_JOB, min(threads, 2))

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    @property
    def cpu_threads(self) -> int:
        return self._machine.threads

    def for_readers(self, count: int) -> CpuBackend:
        threads = max(self._machine.threads // count, 1)
        return CpuBackend(threads, fp32=True, instruction_set=self._machine.instruction_set)

    @property
    def spare_bytes(self) -> int:
        return 0

    def hold(self, frames: Clips) -> Clips:
        return frames

    def to_host(self, array: Array) -> Floats:
        return np.asarray(array)

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]

    def pack(self, frames: Clips) -> Floats:
        return np.concatenate([frames[clip] for clip in range(len(frames))])

    def moments(self, rows: Clips) -> NDArray[np.float64]:
        out = np.empty((len(rows), 2, rows.values.shape[1]))
        for clip, (sums, squares) in enumerate(out):
            wide = rows[clip].astype(np.float64)
            np.einsum("rc->c", wide, out=sums)
            np.einsum("rc,rc->c", wide, wide, out=squares)
        return out

    def silent_frames(self, frames: Floats, gate: Gate) -> Indices:
        (quiet,) = (frames[:, gate.first_band] <= gate.high).nonzero()  # one band clears most
        return quiet[~gate.is_sound(frames[quiet])] if len(quiet) else quiet

    def resample(self, samples: Clips, polyphase: Polyphase) -> Clips:
        kernels = self._machine.kernels
        out = _empty_clips(polyphase.output_lengths(_lengths(samples)))
        if spectral := spectral_filter(polyphase):
            job = kernels.OverlapSave(samples, spectral, *_ffts(kernels, spectral), out)
        else:
            job = kernels.Resample(samples, band_filter(polyphase, kernels.PANEL_WIDTH), out)
        self._machine.team.complete(job)
        return out

    def logmel(self, samples: Clips, bank: MelBank) -> Clips:
        kernels = self._machine.kernels
        out = _empty_clips(bank.output_lengths(_lengths(samples)), bank.bands)
        self._machine.team.complete(kernels.LogMel(samples, _mel_transform(kernels, bank), out))
        return out

    def cepstra(self, frames: Clips, layout: CepstrumLayout) -> Floats:
        layout.check(frames)
        kernels, out = self._machine.kernels, np.empty((frames.total, layout.width), np.float32)
        basis = _basis(layout, kernels.PANEL_WIDTH)
        self._machine.team.complete(kernels.Cepstra(frames, basis, layout.slopes, out))
        return out

    def texture(self, windows: Clips, layout: TextureLayout) -> Floats:
        layout.check(windows)
        kernels, out = self._machine.kernels, np.empty((len(windows), layout.width), np.float32)
        cosines = _basis(layout, kernels.PANEL_WIDTH)
        self._machine.team.complete(kernels.Textures(windows, layout, cosines, out))
        return out

    def degrade(self, clips: Clips, degradations: Degradations) -> Clips:
        degradations.check(clips)
        out = _empty_clips(degradations.lengths, clips.values.shape[1])
        kernels = self._machine.kernels
        self._machine.team.complete(kernels.Degrade(clips, degradations, out, LOG_FLOOR))
        return out

    def pool_frames(self, frames: Clips, pools: Pools) -> Clips:
        out = _empty_clips(pools.output_lengths(frames), pools.width)
        self._machine.team.complete(self._machine.kernels.PoolFrames(frames, pools, out))
        return out

    def contrasts(self, cells: Clips, backgrounds: Clips) -> Clips:
        out = _empty_clips(cells.lengths, contrasts_width(cells, backgrounds))
        job = self._machine.kernels.Contrasts(cells.values, backgrounds.values, out)
        self._machine.team.complete(job)
        return out

    def stack(self, frames: Clips, window: Window) -> Floats:
        window.check_frames(frames)
        return stack(self._machine, frames, window)

    def cross_entropy(self, logits: Floats, objective: Objective) -> tuple[Array, Floats]:
        objective.check_logits(logits)
        return cross_entropy(self._machine, logits, objective)

    def perceptron(
        self, layers: Sequence[Layer], velocity: Sequence[Layer], seed: int
    ) -> CpuPerceptron:
        return CpuPerceptron(self._machine, layers, velocity, seed)

    def trainer(self, training: Training) -> CpuTrainer:
        return CpuTrainer(self._machine, training)

    def classifier(self, network: Network) -> CpuClassifier:
        return CpuClassifier(self._machine, network)

    def mixtures(self, mixtures: Mixtures) -> CpuMixtures:
        return CpuMixtures(self._machine, mixtures)


def _lengths(clips: Clips) -> Array:
    """That of a single clip is an int, whose arithmetic is ten times as fast as an array's."""
    return clips.lengths.item() if len(clips.lengths) == 1 else clips.lengths


def _empty_clips(lengths: int | Indices, *bands: int) -> Clips:
    if isinstance(lengths, int):
        return Clips.single(np.empty((lengths, *bands), np.float32))
    return Clips.packed(np.empty((np.add.reduce(lengths), *bands), np.float32), lengths)


@lru_cache(maxsize=16)
def _mel_transform(kernels: Kernels, bank: MelBank) -> MelTransform:
    return kernels.MelTransform(bank, *plan_real_fft(bank.n_fft), floor=LOG_FLOOR)


@lru_cache(maxsize=8)
def _ffts(kernels: Kernels, spectral: SpectralFilter) -> tuple[Fft, Fft]:
    return kernels.Fft(spectral.forward), kernels.Fft(spectral.inverse)


@lru_cache(maxsize=8)
def _basis(layout: CepstrumLayout | TextureLayout, width: int) -> Floats:
    cosines = layout.basis if isinstance(layout, CepstrumLayout) else layout.cosines
    return to_panels(cosines, layout.bands, width)
