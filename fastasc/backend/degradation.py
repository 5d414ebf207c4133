"""How rooms, devices and noise change log-mel frames, as it crosses the seam."""

from dataclasses import dataclass

from fastasc.backend.values import Clips, Floats, Indices, require, require_floats


@dataclass(frozen=True, eq=False)
class Degradations:
    """What happens to each of some clips of log-mel frames.

    A clip's copy has ``lengths`` frames, in which the clip starts at frame ``delays``, and again
    every ``periods`` frames. Elsewhere the power ``x`` is 0. In each band, frame ``t`` of the copy
    is the logarithm of

        gain × ((1 − wet) × x[t] + wet × tail[t] × flicker[t + FLICKERS / 2])
            + level × noise × flicker[t] + LOG_FLOOR,

    where ``tail[t] = decay × tail[t − 1] + (1 − decay) × x[t]`` is the reverberation, and ``level``
    is the clip's mean power: the sum over bands of ``widths`` × the mean of ``x``.
    """

    lengths: Indices
    delays: Indices
    periods: Indices
    wets: Floats
    decays: Floats
    gains: Floats
    """Clips × bands."""
    noises: Floats
    """Clips × bands."""
    phases: Indices
    """The row of ``flicker`` at which each copy starts. Its rows wrap around."""
    flicker: Floats
    """FLICKERS × bands: the power of steady noise from frame to frame, with a mean of 1."""
    widths: Floats
    """Each band's share of the spectrum."""

    def check(self, clips: Clips) -> None:
        count, bands = len(clips), clips.values.shape[-1]
        for name, shape in (
            ("wets", (count,)),
            ("decays", (count,)),
            ("gains", (count, bands)),
            ("noises", (count, bands)),
            ("flicker", (len(self.flicker) or 1, bands)),
            ("widths", (bands,)),
        ):
            require_floats(getattr(self, name), name, len(shape))
            require(getattr(self, name).shape == shape, f"{name} must have the shape {shape}.")
        require(
            clips.values.ndim == 2
            and self.lengths.shape == self.delays.shape == self.phases.shape == (count,)
            and self.periods.shape == (count,)
            and (clips.lengths <= self.periods).all()
            and min(self.delays.min(), self.phases.min()) >= 0
            and (self.delays + clips.lengths <= self.lengths).all(),
            "Each clip of frames needs a copy that is long enough to hold it.",
        )
