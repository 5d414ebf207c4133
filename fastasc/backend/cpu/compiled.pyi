"""The types of what kernels/cpu compiles to. `Kernels` stands for the module of any one build."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cpu.banded_filter import BandedFilter
from fastasc.backend.cpu.convolution import Convolution
from fastasc.backend.cpu.fft_plan import FftPlan
from fastasc.backend.cpu.panels import PanelLayer
from fastasc.backend.cpu.spectral_filter import SpectralFilter
from fastasc.backend.degradation import Degradations
from fastasc.backend.filters import MelBank
from fastasc.backend.mixture import Mixtures
from fastasc.backend.multiscale import Pools
from fastasc.backend.texture import TextureLayout
from fastasc.backend.training import Objective, Training
from fastasc.backend.values import Clips, Floats, Indices, Link, Window

_Ints = NDArray[np.int32]
_Sums = NDArray[np.float64]

class Pass: ...

class Update(Pass):
    rate: float

class Program: ...
class Fft: ...
class MelTransform: ...

class Team:
    def advance(self, program: Program, steps: int) -> None: ...
    def complete(self, job: Pass, step: int = 0) -> None: ...

class Kernels:
    PANEL_WIDTH: int
    def instruction_sets(self) -> tuple[str, ...]: ...
    def open_tiles(self) -> bool: ...
    def Team(self, threads: int) -> Team: ...
    def Program(self, passes: Iterable[Pass], first_step: int = 0) -> Program: ...
    def Gather(
        self,
        frames: Clips,
        network: Window,
        batch_size: int,
        out: Floats,
        clips: _Ints,
        training: Training | None = None,
    ) -> Pass: ...
    def Forward(
        self,
        layer: PanelLayer,
        inputs: Floats,
        out: Floats,
        *,
        index: int,
        hidden: bool,
        dropout: float,
        seed: int,
        bf16: bool = False,
    ) -> Pass: ...
    def Analyse(
        self,
        frames: Clips,
        offsets: Indices,
        window: Window,
        convolution: Convolution,
        spectra: Floats,
        clips: _Ints,
    ) -> Pass: ...
    def Convolve(
        self, convolution: Convolution, spectra: Floats, clips: _Ints, out: Floats, *, hidden: bool
    ) -> Pass: ...
    def loss_pass(
        self,
        logits: Floats,
        pairs: _Ints,
        losses: _Sums,
        objective: Objective,
        *,
        mixup: float = 0.0,
        seed: int = 0,
    ) -> Pass: ...
    def Backward(
        self,
        layer: PanelLayer,
        inputs: Floats | None,
        deltas: Floats,
        out: Floats,
        *,
        hidden: bool,
        dropout: float,
        bf16: bool = False,
    ) -> Pass: ...
    def Multiply(self, left: Floats, right: Floats, out: Floats) -> Pass: ...
    def Gram(self, matrix: Floats, out: Floats) -> Pass: ...
    def Update(
        self,
        layer: PanelLayer,
        velocity: PanelLayer,
        inputs: Floats,
        deltas: Floats,
        *,
        hidden: bool,
        momentum: float,
        weight_decay: float,
        overlaps: bool,
        bf16: bool = False,
    ) -> Update: ...
    def Pack(
        self, matrix: Floats, panels: Floats, *, dropout: float = 0, seed: int = 0
    ) -> Pass: ...
    def Unpack(
        self, matrix: Floats, panels: Floats, *, dropout: float = 0, seed: int = 0
    ) -> Pass: ...
    def Probabilities(
        self, logits: Floats, winners: _Ints, *, classes: int, link: Link
    ) -> Pass: ...
    def Pool(
        self, probabilities: Floats, winners: _Ints, clips: _Ints, confidence: _Sums, votes: _Sums
    ) -> Pass: ...
    def LogMel(self, samples: Clips, transform: MelTransform, out: Clips) -> Pass: ...
    def Resample(self, samples: Clips, banded: BandedFilter, out: Clips) -> Pass: ...
    def OverlapSave(
        self, samples: Clips, spectral: SpectralFilter, forward: Fft, inverse: Fft, out: Clips
    ) -> Pass: ...
    def Textures(
        self, windows: Clips, layout: TextureLayout, cosines: Floats, out: Floats
    ) -> Pass: ...
    def Degrade(
        self, clips: Clips, degradations: Degradations, out: Clips, floor: float
    ) -> Pass: ...
    def Cepstra(self, frames: Clips, basis: Floats, slopes: Floats, out: Floats) -> Pass: ...
    def PoolFrames(self, frames: Clips, pools: Pools, out: Clips) -> Pass: ...
    def Contrasts(self, cells: Floats, backgrounds: Floats, out: Clips) -> Pass: ...
    def Likelihoods(self, frames: Clips, mixtures: Mixtures, out: Floats) -> Pass: ...
    def Expectation(self, frames: Clips, mixture: Mixtures, parts: Floats) -> Pass: ...
    def mix_down(
        self, data: memoryview, encoding: str, channels: int, channel: int | None, out: Floats
    ) -> tuple[float, float]: ...
    def read_and_mix_down(
        self,
        descriptor: int,
        offset: int,
        buffer: memoryview,
        encoding: str,
        channels: int,
        channel: int | None,
        out: Floats,
    ) -> tuple[int, float, float]: ...
    def Fft(self, plan: FftPlan) -> Fft: ...
    def MelTransform(
        self, bank: MelBank, plan: FftPlan, split_roots: Floats, *, floor: float
    ) -> MelTransform: ...
