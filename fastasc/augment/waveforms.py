"""Degraded copies for a backbone, which hears waveforms and so must embed each copy anew."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from zlib import crc32

import numpy as np

from fastasc.augment.copies import Augmentation
from fastasc.backend.filters import DECIBEL, Gate
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Clips, Floats
from fastasc.frontend.backbone import Backbone
from fastasc.frontend.blocks import Batch
from fastasc.frontend.rows import Embeddings, Rows
from fastasc.frontend.source import Source

_GAIN = 7.0
"""The deviation of a copy's level, in decibels. A backbone may hear a quiet sound as another."""


def with_copies(source: Source, clips: int) -> tuple[Source, Augmentation | None]:
    """What to read a training set of so many clips with, for its rows to come with copies."""
    if isinstance(source, Backbone):
        copies = 4 if clips <= 2000 else 1
        return DegradedBackbone(source, copies, source.sample_rate, source.hop_length), None
    return source, Augmentation.of(source, clips)


@dataclass(frozen=True)
class DegradedBackbone(Source):
    """A frame is the backbone's, followed by that of each copy. So the cache keeps them too."""

    backbone: Backbone
    copies: int
    sample_rate: int
    hop_length: int

    context = 1
    is_slow = True

    @property
    def dims(self) -> int:
        return (1 + self.copies) * self.backbone.dims

    @property
    def reach(self) -> int:
        return self.backbone.reach

    @cached_property
    def rows(self) -> Rows:
        return _WithCopies(self.dims, pooled=self.backbone.pooled, copies=self.copies)

    @property
    def gate(self) -> Gate:
        return self.backbone.gate

    @property
    def cache_key(self) -> Hashable:
        return self.backbone.cache_key, self.copies

    def transform(self, backend: Backend, samples: Clips, bandwidth: float, keep: slice) -> Clips:
        clean = self.backbone.transform(backend, samples, bandwidth, keep)
        frames = [backend.to_host(clean.values)]
        on_host = replace(samples, values=backend.to_host(samples.values))
        for copies in zip(*(self._degraded(on_host[i]) for i in range(len(samples))), strict=True):
            packed = Clips.packed(backend.concatenate(copies), samples.lengths)
            own = backend.to_host(self.backbone.transform(backend, packed, bandwidth, keep).values)
            both_sound = self.gate.is_sound(frames[0]) & self.gate.is_sound(own)
            frames.append(np.where(both_sound[:, None], own, frames[0]))
        return replace(clean, values=backend.concatenate([np.hstack(frames)]))

    @cached_property
    def _augmentation(self) -> Augmentation:
        return Augmentation(self.backbone.log_mel, self.backbone.texture, self.copies)

    def _degraded(self, samples: Floats) -> Iterator[Floats]:
        """The ``Degradations`` that log-mel frames would get, but for padding, by the FFT."""
        from scipy.fft import irfft, next_fast_len, rfft  # slow to import

        log_mel, rng = self.backbone.log_mel, np.random.default_rng(crc32(np.rint(samples * 64)))
        keys = rng.integers(2**63, size=self.copies, dtype=np.uint64)
        frame = Clips.single(np.zeros((1, log_mel.bands), np.float32))
        _, changes = self._augmentation.drawn(frame.take([0] * self.copies), keys)
        size = next_fast_len(len(samples) + self.sample_rate, real=True)
        spectrum, filters = rfft(samples, size), log_mel.bank.filters
        centres = filters.argmax(axis=1) / (filters.shape[1] - 1) * (len(spectrum) - 1)

        def amplitudes(powers: Floats) -> Floats:
            logs = np.interp(np.arange(len(spectrum)), centres, np.log(powers + 1e-30))
            return np.exp(logs / 2, dtype=np.float32)

        frames = np.arange(self.sample_rate, dtype=np.float32) / log_mel.hop_length
        for wet, decay, gains, noises in zip(
            changes.wets, changes.decays, changes.gains, changes.noises, strict=True
        ):
            response = rng.standard_normal(len(frames), np.float32) * decay ** (frames / 2)
            response *= np.sqrt(wet / (response**2).sum())
            response[0] += np.sqrt(1 - wet)
            noise = rfft(rng.standard_normal(size, np.float32) * samples.std())
            mixed = spectrum * rfft(response, size) * amplitudes(gains) + noise * amplitudes(noises)
            copy = irfft(mixed, size)[: len(samples)] * np.exp(rng.normal(0, _GAIN) * DECIBEL / 2)
            yield np.asarray(copy / max(np.abs(copy).max(), 1), np.float32)


@dataclass(frozen=True)
class _WithCopies(Embeddings):
    """The rows of the clean frames, with those of the others as their ``copies``."""

    copies: int = 0

    def of(self, backend: Backend, frames: Batch) -> Batch:
        rows = super().of(backend, frames)
        parts = backend.to_host(rows.values).reshape(
            -1, 1 + self.copies, self.dims // (1 + self.copies)
        )
        clean, copies = (
            backend.concatenate([np.ascontiguousarray(each.reshape(-1, parts.shape[2]))])
            for each in (parts[:, 0], parts[:, 1:])
        )
        return replace(rows, values=clean, copies=Batch(copies, rows.lengths * self.copies))
