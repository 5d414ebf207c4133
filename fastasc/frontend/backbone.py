"""A pretrained model as a front end: each frame is its embedding of one window of audio."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from fastasc.backend.filters import Gate
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import LONGEST_WINDOW, TextureLayout
from fastasc.backend.values import Clips, Floats
from fastasc.data.files import PathLike, as_path
from fastasc.data.frame_files import MOST_DIMS
from fastasc.data.limits import LARGEST_SAMPLE, require_count, require_type
from fastasc.data.wording import suggestion
from fastasc.errors import InputError
from fastasc.extras import require_extra
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.presets import PRESETS
from fastasc.frontend.rows import Embeddings, Rows
from fastasc.frontend.source import Source

if TYPE_CHECKING:  # it needs the extra
    from fastasc.frontend.encoder import Encoder

SETTINGS = ("sample_rate", "window", "hop_length", "output", "textures")
"""What ``Backbone.open`` takes, and ``--set`` after ``backbone.``."""
SILENT_DEVIATION = 2**-15
"""One step of 16-bit audio. A window that varies less holds only zeros, dither or a constant."""
_USUAL_SECONDS = 2
_LONGEST_WINDOW = 2**22


@dataclass(frozen=True, kw_only=True)
class Backbone(Source):
    """A front end whose frames are the embeddings of a frozen ONNX model. ``open`` makes one.

    Frame ``f`` stands for the ``hop_length`` samples from ``f * hop_length`` on, and is of the
    ``window`` samples around them. Near an end of the clip the window moves inwards, and only a
    clip that is shorter than it is padded with zeros. The frame of a silent window is all zeros.
    """

    backbone: str
    """The name of a preset, or the absolute path of an ONNX file."""
    sha256: str
    """Of the file, followed by any weights that it keeps in other files."""
    sample_rate: int
    window: int
    hop_length: int
    output: str
    """The tensor of the graph that holds the embedding."""
    width: int
    """The number of values in an embedding."""
    textures: bool
    """Whether the texture of a window's log-mel frames follows its embedding."""
    context: int = 1

    is_slow = True

    def __post_init__(self) -> None:
        for name in ("backbone", "sha256", "output"):
            require_type(name, getattr(self, name), str, "text")
        require_count("backbone.sample_rate", self.sample_rate, 1000, 768_000)
        require_count("backbone.window", self.window, 2, _LONGEST_WINDOW)
        require_count("backbone.hop_length", self.hop_length, 1, self.window)
        require_type("backbone.textures", self.textures, bool, "true or false")
        require_count("The width of a backbone's frames", self.dims, 1, MOST_DIMS)
        require_count("context", self.context, 1, 255)

    @classmethod
    def open(
        cls,
        backbone: PathLike,
        *,
        sample_rate: int | None = None,
        window: int | None = None,
        hop_length: int | None = None,
        output: str | None = None,
        textures: bool = True,
    ) -> Self:
        """A preset by its name, or an ONNX file that takes a mono waveform from -1 to 1.

        ``sample_rate`` is in hertz, and is needed unless the file's metadata has it. ``window``
        is in samples: by default what the graph takes, or 2 s if it takes any length.
        ``hop_length`` is by default the window, but at most 2 s. ``output`` names the embedding
        among several outputs, or an inner tensor. ``textures`` joins fastasc's own features to it.
        """
        path = as_path(backbone, "a backbone's name or its ONNX file")
        if preset := PRESETS.get(name := os.fspath(backbone)):
            if sample_rate not in (None, preset.sample_rate):
                raise InputError(f"{name} hears {preset.sample_rate} Hz, not {sample_rate}.")
            sample_rate, window = preset.sample_rate, preset.window if window is None else window
        elif path.is_file():
            name = str(path.absolute())
        else:
            raise InputError(
                f"There is no backbone {name!r}. Name an ONNX file, or a preset: "
                f"{', '.join(PRESETS)}.{suggestion(name, PRESETS)}"
            )
        encoder = _encoder(name, None if output is None else str(output))
        if sample_rate is None and (sample_rate := encoder.sample_rate) is None:
            raise InputError(
                f"{path} does not say at what sample rate it hears. Give that, as in "
                "--set backbone.sample_rate=16000. YAMNet takes 16000, PANNs and Perch 32000, "
                "and BirdNET 48000."
            )
        require_count("backbone.sample_rate", sample_rate, 1000, 768_000)
        usual = _USUAL_SECONDS * sample_rate
        if window is None:
            window = encoder.window or usual
        require_count("backbone.window", window, 2, _LONGEST_WINDOW)
        if encoder.window not in (None, window):
            raise InputError(
                f"{path} takes {encoder.window} samples, not {window}. Leave out backbone.window."
            )
        return cls(
            backbone=name,
            sha256=encoder.sha256,
            sample_rate=sample_rate,
            window=window,
            hop_length=min(window, usual) if hop_length is None else hop_length,
            output=encoder.output,
            width=encoder.pooled_shape(window)[1],
            textures=textures,
        )

    @property
    def description(self) -> str:
        """How it is read, in a line."""
        seconds = (f"{n / self.sample_rate:.3g} s" for n in (self.window, self.hop_length))
        return (
            f"{Path(self.backbone).name}: {self.width:,} values of {self.output!r}"
            f"{' and a texture' * self.textures} for {' every '.join(seconds)}, "
            f"at {self.sample_rate:,} Hz."
        )

    @property
    def encoder(self) -> "Encoder":
        """The graph, once its file has been found unchanged."""
        if self.backbone not in PRESETS and not Path(self.backbone).is_file():
            raise InputError(
                f"The model's backbone {self.backbone} is missing. Put that file back, or beside "
                "the model's own."
            )
        return _encoder(self.backbone, self.output, self.sha256)

    def beside(self, folder: Path) -> Self:
        """With the file of its name in this folder, if there is one and the original is gone."""
        moved = folder.absolute() / Path(self.backbone).name
        if self.backbone in PRESETS or Path(self.backbone).is_file() or not moved.is_file():
            return self
        return replace(self, backbone=str(moved))

    @cached_property
    def log_mel(self) -> LogMel:
        """What a window's texture is taken of: 40 ms every 20 ms, as in the default recipe."""
        hop = min(self.sample_rate // 50, 8192)
        n_fft = 1 << (2 * hop - 1).bit_length()
        frames = self.window // hop + 1
        require_count("With textures, the frames in a window", frames, 1, LONGEST_WINDOW)
        sizes = {"n_fft": n_fft, "win_length": 2 * hop, "hop_length": hop}
        return LogMel(sample_rate=self.sample_rate, bands=60, texture=frames, **sizes)

    @property
    def dims(self) -> int:
        return self.width + (self.log_mel.rows.width if self.textures else 0)

    @property
    def reach(self) -> int:
        return -(-self.window // 2) + self.shift

    @property
    def shift(self) -> int:
        return self.hop_length // 2

    @cached_property
    def rows(self) -> Rows:
        return Embeddings(self.dims)

    @property
    def gate(self) -> Gate:
        return Gate(0, 0.0, 0.0)

    @property
    def cache_key(self) -> Hashable:
        # By way of the file, so that a missing or changed one is refused even if all is cached.
        return replace(self, backbone="", sha256=self.encoder.sha256, context=1)

    def transform(self, backend: Backend, samples: Clips, bandwidth: float, keep: slice) -> Clips:
        counts = samples.lengths // self.hop_length + 1
        clip = np.arange(len(counts)).repeat(counts)
        numbers = np.arange(len(clip)) - (counts.cumsum() - counts)[clip]
        centres = numbers * self.hop_length + self.shift
        sizes = np.minimum(samples.lengths, self.window)[clip]
        firsts = (centres - self.window // 2).clip(0, samples.lengths[clip] - sizes)
        starts = samples.starts[clip] + firsts
        frames = np.zeros((len(clip), self.dims), np.float32)
        # Frames at a clip's end share a window, which is computed once.
        starts, once, again = np.unique(starts[keep], return_index=True, return_inverse=True)
        if len(starts):
            windows = Clips(samples.values, starts, sizes[keep][once])
            frames[keep] = self._frames_of_windows(backend, windows, bandwidth)[again]
        return Clips.packed(backend.concatenate([frames]), counts)

    def _frames_of_windows(self, backend: Backend, windows: Clips, bandwidth: float) -> Floats:
        on_host = replace(windows, values=backend.to_host(windows.values))
        with np.errstate(all="ignore"):
            deviations = np.array([on_host[i].std() for i in range(len(windows))])
        frames = np.zeros((len(windows), self.dims), np.float32)
        frames[~(deviations < LARGEST_SAMPLE)] = np.nan  # a quantised graph would hide a NaN
        (heard,) = ((deviations > SILENT_DEVIATION) & (deviations < LARGEST_SAMPLE)).nonzero()
        if len(heard):
            embeddings = self.encoder.embed(on_host.take(heard), self.window, backend.cpu_threads)
            frames[heard, : self.width] = embeddings
            if self.textures:
                frames[heard, self.width :] = self._textures(
                    backend, windows.take(heard), bandwidth
                )
        return frames

    def _textures(self, backend: Backend, windows: Clips, bandwidth: float) -> Floats:
        """Of each window's frames of sound, or of them all if it has none."""
        log_mel = self.log_mel
        frames = log_mel.transform(backend, windows, bandwidth, slice(None))
        values = backend.to_host(frames.values)
        sounding = log_mel.gate.is_sound(values)
        sounding |= ~np.logical_or.reduceat(sounding, frames.starts).repeat(frames.lengths)
        kept = Clips.packed(values[sounding], np.add.reduceat(sounding, frames.starts))
        return backend.to_host(backend.texture(kept, TextureLayout(log_mel.bands)))


def _encoder(name: str, output: str | None, sha256: str | None = None) -> "Encoder":
    for package in ("onnxruntime", "onnx"):
        require_extra("backbone", package, "Backbones")
    from fastasc.frontend.encoder import load_encoder

    preset = PRESETS.get(name)
    return load_encoder(preset.file() if preset else Path(name), preset, output, sha256)
