"""A network's first layer as a fast convolution over time.

The layer gives ``y[m] = Σ w[t] x[m + t]``. A section of ``rows`` windows covers ``span`` frames.
Let ``X = Σ x[n] exp(-iωn)`` and ``W = Σ w[t] exp(iωt)``, at the ``span / 2`` frequencies
``ω = π (2k + 1) / span``. Then ``y[m] = (2 / span) Re Σ X W exp(iωm)``. Each ``X W`` takes three
real products, after Gauss:

    (a + ib)(c + id) = [(a + b) c - b (c + d)] + i [(a + b) c + a (d - c)]
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastasc.backend.cpu.panels import PanelLayer, to_panels, zero_panels
from fastasc.backend.values import Floats, Network

_MOST_VALUES = 2**23
"""The spectra of the weights are several times their size."""


@dataclass(frozen=True, eq=False)
class Convolution:
    """Matrices in panels."""

    rows: ClassVar[int] = 24
    """Longer sections save little more, and waste more at the end of a clip."""
    span: int
    analysis: Floats
    """Products × frames: it gives ``a + b``, ``-b`` and ``a`` for each frequency."""
    weights: Floats
    """Panels × products × bands × panel width: ``c``, ``c + d`` and ``d - c``."""
    bias: Floats
    cosines: Floats
    """Rows after the section's middle × frequencies, like ``sines``."""
    sines: Floats

    @classmethod
    def pays(cls, network: Network) -> bool:
        """Whether it saves a quarter of the layer's multiply-adds."""
        layer, span = network.layers[0], _span(network.context)
        products = 3 * span // 2
        analysing, multiplying = (products * network.bands * n for n in (span, layer.outputs))
        synthesising = cls.rows * span // 2 * layer.outputs
        work = analysing + multiplying + synthesising
        return work <= min(0.75 * cls.rows * layer.weights.size, _MOST_VALUES)

    @classmethod
    def of(cls, layer: PanelLayer, context: int) -> Self:
        span, (panels, _, width) = _span(context), layer.weights.shape
        frequencies, middle = np.pi * np.arange(1, span, 2) / span, (cls.rows - 1) / 2
        x = np.exp(-1j * np.outer(frequencies, np.arange(span)))
        w = np.exp(1j * np.outer(frequencies, np.arange(context) + middle)) * 2 / span
        of_frames = np.stack([x.real + x.imag, -x.imag, x.real], 1).reshape(-1, span)
        of_weights = np.stack([w.real, w.real + w.imag, w.imag - w.real], 1).reshape(-1, context)
        products, bands = len(of_frames), layer.inputs // context
        weights = zero_panels(products * bands, layer.outputs, width).reshape(panels, products, -1)
        by_frame = layer.weights.reshape(panels, context, -1)
        # Not matmul, whose threads would go on spinning beside ours.
        np.einsum("pt,ntx->npx", of_weights.astype(np.float32), by_frame, out=weights)
        angles = np.outer(np.arange(cls.rows // 2, cls.rows) - middle, frequencies)
        return cls(
            span,
            to_panels(of_frames, products, width),
            weights.reshape(panels, products, bands, width),
            layer.bias,
            *(to_panels(wave(angles), len(angles), width) for wave in (np.cos, np.sin)),
        )


def _span(context: int) -> int:
    """Even, which an even context reaches with a frame to spare."""
    return Convolution.rows + context // 2 * 2
