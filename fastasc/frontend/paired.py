"""A detector's log-mel frames and a backbone's embeddings, from one pass through the audio."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Clips, Floats, places_within
from fastasc.frontend.backbone import Backbone
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.rows import Frames, Rows
from fastasc.frontend.source import Source


@dataclass(frozen=True)
class Paired(Source):
    """A frame is one of the backbone's, followed by the log-mel frames that lie in its hop.

    So files, the cache and streams carry both as one source. NaN fills a clip's last hop.
    """

    log_mel: LogMel
    backbone: Backbone
    sample_rate: int
    hop_length: int

    context = 1
    is_slow = True

    @classmethod
    def of(cls, log_mel: LogMel, backbone: Backbone) -> Self:
        """Of two at one sample rate. The backbone's hop is cut to whole log-mel frames."""
        hop = max(backbone.hop_length // log_mel.hop_length, 1) * log_mel.hop_length
        return cls(log_mel, replace(backbone, hop_length=hop), backbone.sample_rate, hop)

    @property
    def frames_per_hop(self) -> int:
        return self.hop_length // self.log_mel.hop_length

    @property
    def dims(self) -> int:
        return self.backbone.dims + self.frames_per_hop * self.log_mel.dims

    @property
    def reach(self) -> int:
        return max(self.backbone.reach, self.hop_length + self.log_mel.reach)

    @property
    def rows(self) -> Rows:
        return Frames(self.dims)

    @property
    def cache_key(self) -> Hashable:
        return self.log_mel.cache_key, self.backbone.cache_key

    def transform(self, backend: Backend, samples: Clips, bandwidth: float, keep: slice) -> Clips:
        embeddings = self.backbone.transform(backend, samples, bandwidth, keep)
        mel = self.log_mel.transform(backend, samples, bandwidth, slice(None))
        hops = np.full((embeddings.total * self.frames_per_hop, mel.values.shape[1]), np.nan, "f")
        firsts = embeddings.starts * self.frames_per_hop
        places = firsts.repeat(mel.lengths) + places_within(mel.lengths)
        hops[places] = backend.to_host(mel.values)
        both = np.hstack([backend.to_host(embeddings.values), hops.reshape(embeddings.total, -1)])
        return Clips.packed(backend.concatenate([both]), embeddings.lengths)

    def split(self, frames: Floats) -> tuple[Floats, Floats]:
        """The log-mel frames and the backbone's, of some of its own on the host."""
        embeddings, hops = np.hsplit(np.reshape(frames, (-1, self.dims)), [self.backbone.dims])
        mel = hops.reshape(-1, self.log_mel.dims)
        return mel[~np.isnan(mel[:, 0])], np.ascontiguousarray(embeddings)
