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
from fastasc.backend.texture import LONGEST_WINDOW
from fastasc.backend.values import Clips, Floats, Indices, places_within
from fastasc.data.files import PathLike, as_path
from fastasc.data.frame_files import MOST_DIMS
from fastasc.data.limits import LARGEST_SAMPLE, require_count, require_type
from fastasc.data.wording import suggestion
from fastasc.errors import InputError
from fastasc.extras import require_extra
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.presets import PRESETS
from fastasc.frontend.rows import Embeddings, Rows, Textures
from fastasc.frontend.source import Source

if TYPE_CHECKING:  # it needs the extra
    from fastasc.frontend.encoder import Encoder

SETTINGS = ("sample_rate", "window", "hop_length", "output", "textures", "pooled")
"""What ``Backbone.open`` takes, and ``--set`` after ``backbone.``."""
SILENT_DEVIATION = 2**-15
"""One step of 16-bit audio. A window that varies less holds only zeros, dither or a constant."""
_USUAL_SECONDS = 4
"""Of a window that may have any length, and of the frames that a row pools."""
_EXPONENT = 0.15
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
    """Whether each embedding is followed by a texture of the log-mel frames around it."""
    pooled: int
    """How many neighbouring frames are averaged to make a row."""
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
        require_count("backbone.pooled", self.pooled, 1, 255)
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
        pooled: int | None = None,
    ) -> Self:
        """A preset by its name, or an ONNX file that takes a mono waveform from -1 to 1.

        ``sample_rate`` is in hertz, and is needed unless the file's metadata has it. ``window``
        is in samples: by default what the graph takes, or 4 s if it takes any length.
        ``hop_length`` is by default the window. ``output`` names the embedding among several
        outputs, or an inner tensor. ``textures`` joins fastasc's own features to it. A row is the
        mean of ``pooled`` frames: by default the largest odd number that lies within 4 s.
        """
        path = as_path(backbone, "a backbone's name or its ONNX file")
        if preset := PRESETS.get(name := os.fspath(backbone)):
            if sample_rate not in (None, preset.sample_rate):
                raise InputError(f"{name} hears {preset.sample_rate} Hz, not {sample_rate}.")
            sample_rate = preset.sample_rate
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
        hop_length = window if hop_length is None else hop_length
        require_count("backbone.hop_length", hop_length, 1, window)
        if pooled is None:
            pooled = 1 + 2 * min(max(usual - window, 0) // (2 * hop_length), 127)
        return cls(
            backbone=name,
            sha256=encoder.sha256,
            sample_rate=sample_rate,
            window=window,
            hop_length=hop_length,
            output=encoder.output,
            width=encoder.pooled_shape(window)[1],
            textures=textures,
            pooled=pooled,
        )

    @property
    def description(self) -> str:
        """How it is read, in a line."""
        seconds = (f"{n / self.sample_rate:.3g} s" for n in (self.window, self.hop_length))
        licence = f" ({preset.licence})" if (preset := PRESETS.get(self.backbone)) else ""
        return (
            f"{Path(self.backbone).name}{licence}: {self.width:,} values of {self.output!r}"
            f"{' and a texture' * self.textures} for {' every '.join(seconds)}, "
            f"at {self.sample_rate:,} Hz."
        )

    @property
    def encoder(self) -> "Encoder":
        """The graph, once its file has been found unchanged."""
        if self.backbone not in PRESETS and not Path(self.backbone).is_file():
            raise InputError(
                f"The model's backbone {self.backbone} is missing. Put that file back, or put it "
                "in the model's folder."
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
        """What textures are taken of: 40 ms every 20 ms, as in the default recipe."""
        hop = min(self.sample_rate // 50, 8192)
        rate, n_fft = self.sample_rate, 1 << (2 * hop - 1).bit_length()
        return LogMel(sample_rate=rate, n_fft=n_fft, win_length=2 * hop, hop_length=hop, bands=60)

    @property
    def texture_samples(self) -> int:
        """A texture is of the window, or of the middle of a very long one."""
        return min(self.window, (LONGEST_WINDOW - 1) * self.log_mel.hop_length)

    @cached_property
    def texture(self) -> Textures:
        frames = self.texture_samples // self.log_mel.hop_length + 1
        return Textures(self.log_mel.bands, frames, _EXPONENT)

    @property
    def dims(self) -> int:
        return self.rows.width

    @property
    def reach(self) -> int:
        return -(-self.window // 2) + self.shift

    @property
    def shift(self) -> int:
        return self.hop_length // 2

    @cached_property
    def rows(self) -> Rows:
        texture = self.texture if self.textures else None
        return Embeddings(self.width + (texture.width if texture else 0), texture, self.pooled)

    @property
    def gate(self) -> Gate:
        return Gate(0, 0.0, 0.0)

    @property
    def cache_key(self) -> Hashable:
        # By way of the file, so that a missing or changed one is refused even if all is cached.
        return replace(self, backbone="", sha256=self.encoder.sha256, pooled=1, context=1)

    def transform(self, backend: Backend, samples: Clips, bandwidth: float, keep: slice) -> Clips:
        counts = samples.lengths // self.hop_length + 1
        frames = np.zeros((counts.sum(), self.dims), np.float32)
        clip = np.arange(len(counts)).repeat(counts)
        centres = places_within(counts) * self.hop_length
        on_host = replace(samples, values=backend.to_host(samples.values))

        def around(signal: Clips, chosen: Indices, size: int) -> tuple[Clips, Indices]:
            """These frames' distinct windows, and each one's. Frames at an end share a window."""
            own = signal.take(clip[chosen])
            sizes = np.minimum(own.lengths, size)
            firsts = (centres[chosen] + self.shift - size // 2).clip(0, own.lengths - sizes)
            starts, once, each = np.unique(
                own.starts + firsts, return_index=True, return_inverse=True
            )
            return Clips(signal.values, starts, sizes[once]), each

        if len(kept := np.arange(len(clip))[keep]):
            windows, each = around(on_host, kept, self.window)
            with np.errstate(all="ignore"):
                deviations = np.array([windows[i].std() for i in range(len(windows))])[each]
            frames[kept[~(deviations < LARGEST_SAMPLE)]] = np.nan  # an 8-bit graph would hide it
            kept = kept[(deviations > SILENT_DEVIATION) & (deviations < LARGEST_SAMPLE)]
        if len(kept):
            windows, each = around(on_host, kept, self.window)
            embeddings = self.encoder.embed(windows, self.window, backend.cpu_threads)
            frames[kept, : self.width] = embeddings[each]
        if len(kept) and self.textures:
            windows, each = around(samples, kept, self.texture_samples)
            frames[kept, self.width :] = self._textures(backend, windows, bandwidth)[each]
        return Clips.packed(backend.concatenate([frames]), counts)

    def _textures(self, backend: Backend, windows: Clips, bandwidth: float) -> Floats:
        """Of each window's frames of sound, or of them all if it has none."""
        log_mel = self.log_mel
        frames = log_mel.transform(backend, windows, bandwidth, slice(None))
        values = backend.to_host(frames.values)
        sounding = log_mel.gate.is_sound(values)
        sounding |= ~np.logical_or.reduceat(sounding, frames.starts).repeat(frames.lengths)
        kept = Clips.packed(values[sounding], np.add.reduceat(sounding, frames.starts))
        return backend.to_host(backend.texture(kept, self.texture.layout))


def _encoder(name: str, output: str | None, sha256: str | None = None) -> "Encoder":
    for package in ("onnxruntime", "onnx"):
        require_extra("backbone", package, "Backbones")
    from fastasc.frontend.encoder import load_encoder

    preset = PRESETS.get(name)
    return load_encoder(preset.file() if preset else Path(name), preset, output, sha256)
