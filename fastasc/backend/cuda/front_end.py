"""Resampling, log-mel, cepstra and textures on the GPU, one launch for all the clips of a call."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from fastasc.backend.cepstra import DELTA_FRAMES, CepstrumLayout
from fastasc.backend.cuda.clips import upload_indices
from fastasc.backend.cuda.kernel import Kernel, blocks_for
from fastasc.backend.cuda.runtime import Gpu, Runtime, on_device
from fastasc.backend.degradation import Degradations
from fastasc.backend.filters import LOG_FLOOR, Gate, MelBank, Polyphase
from fastasc.backend.multiscale import GROUP, Pools, contrasts_width
from fastasc.backend.texture import LONGEST_WINDOW, TextureLayout
from fastasc.backend.values import Array, Clips, Indices

_THREADS = 256
_DEGRADE_THREADS = 64
_REPEATS = 4
_POINTS_PER_BLOCK = 8 * _THREADS
"""Gives each thread one butterfly of radix 8."""
_MOST_FRAMES_PER_BLOCK = 8
_CEPSTRA_PER_BLOCK = 56
_STATIC_SHARED_BYTES = 1024


def resample(runtime: Runtime, samples: Clips, polyphase: Polyphase) -> Clips:
    lengths = polyphase.output_lengths(samples.lengths)
    output = Clips.packed(runtime.empty(int(lengths.sum()), np.float32), lengths)
    stride = blocks_for(32, polyphase.up) * polyphase.up
    thread_offsets = np.cumsum([0, *-(-lengths // (stride * _REPEATS)) * stride])
    launch = Kernel.of("resample", _THREADS, REPEATS=_REPEATS).bind(
        blocks_for(thread_offsets[-1], _THREADS),
        **_clip_arguments(runtime, samples, output.offsets, thread_offsets=thread_offsets),
        taps=_taps_by_output(runtime, polyphase),
        tap_count=polyphase.taps.shape[1],
        up=polyphase.up,
        down=polyphase.down,
        lead=polyphase.lead,
        stride=stride,
        output=output.values,
    )
    runtime.launch(launch)
    return output


def logmel(runtime: Runtime, samples: Clips, bank: MelBank) -> Clips:
    lengths = bank.output_lengths(samples.lengths)
    output = Clips.packed(runtime.empty((int(lengths.sum()), bank.bands), np.float32), lengths)
    kernel, frames, scratch_points = _logmel_kernel(runtime.gpu, bank.n_fft)
    blocks = blocks_for(output.total, frames)
    if scratch_points:
        blocks = min(blocks, runtime.gpu.processors)
    launch = kernel.bind(
        blocks,
        **_clip_arguments(runtime, samples, output.offsets),
        **_bank_arguments(runtime, bank),
        floor=LOG_FLOOR,
        scratch=runtime.empty(blocks * scratch_points, np.complex64),
        output=output.values,
    )
    runtime.launch(launch)
    return output


def silent_frames(runtime: Runtime, frames: Array, gate: Gate) -> Indices:
    silent = runtime.empty(len(frames), np.int32)
    launch = Kernel.of("gate", _THREADS).bind(
        blocks_for(len(frames), _THREADS),
        frames=on_device(runtime, frames),
        count=len(frames),
        bands=frames.shape[1],
        first_band=gate.first_band,
        low=gate.low,
        high=gate.high,
        silent=silent,
    )
    runtime.launch(launch)
    return np.flatnonzero(runtime.read(silent))


def cepstra(runtime: Runtime, frames: Clips, layout: CepstrumLayout) -> Array:
    output = runtime.empty((frames.total, layout.width), np.float32)
    block_offsets = np.cumsum([0, *-(-frames.lengths // _CEPSTRA_PER_BLOCK)])
    shape = {"COUNT": layout.coefficients, "FRAMES": _CEPSTRA_PER_BLOCK}
    launch = Kernel.of("cepstra", _THREADS, **shape, DELTA_FRAMES=DELTA_FRAMES).bind(
        block_offsets[-1],
        frames=on_device(runtime, frames.values),
        **upload_indices(
            runtime, starts=frames.starts, offsets=frames.offsets, block_offsets=block_offsets
        ),
        clips=len(frames),
        bands=layout.bands,
        **_constants(runtime, layout, "basis", "slopes"),
        output=output,
    )
    runtime.launch(launch)
    return output


def pool_frames(runtime: Runtime, frames: Clips, pools: Pools) -> Clips:
    lengths = pools.output_lengths(frames)
    rows = Clips.packed(runtime.empty((int(lengths.sum()), pools.width), np.float32), lengths)
    launch = Kernel.of("pool_frames", _THREADS).bind(
        blocks_for(rows.values.size, _THREADS),
        frames=on_device(runtime, frames.values),
        **upload_indices(
            runtime, starts=frames.starts, lengths=frames.lengths, offsets=rows.offsets
        ),
        clips=len(frames),
        bands=frames.values.shape[1],
        **_constants(runtime, pools, "table", "pool_of"),
        width=pools.width,
        stride=pools.stride,
        output=rows.values,
    )
    runtime.launch(launch)
    return rows


def contrasts(runtime: Runtime, cells: Clips, backgrounds: Clips) -> Clips:
    output = runtime.empty((cells.total, contrasts_width(cells, backgrounds)), np.float32)
    launch = Kernel.of("contrasts", _THREADS).bind(
        blocks_for(backgrounds.values.size // GROUP, _THREADS),
        cells=on_device(runtime, cells.values),
        backgrounds=on_device(runtime, backgrounds.values),
        **upload_indices(runtime, offsets=cells.offsets),
        clips=len(cells),
        bands=backgrounds.values.shape[1],
        output=output,
    )
    runtime.launch(launch)
    return Clips.packed(output, cells.lengths)


def texture(runtime: Runtime, windows: Clips, layout: TextureLayout) -> Array:
    output = runtime.empty((len(windows), layout.width), np.float32)
    compressed = runtime.empty((windows.total if layout.exponent else 0, layout.bands), np.float32)
    shared = {
        "frames": on_device(runtime, windows.values),
        **upload_indices(
            runtime, starts=windows.starts, lengths=windows.lengths, offsets=windows.offsets
        ),
        "exponent": layout.exponent,
        "compressed": compressed,
        "width": layout.width,
        "output": output,
    }

    def launch(name: str, **own: Array) -> None:
        kernel = Kernel.of(name, _THREADS, BANDS=layout.bands, LONGEST_WINDOW=LONGEST_WINDOW)
        runtime.launch(kernel.bind(len(windows), **shared, **own))

    launch("textures", **_constants(runtime, layout, "cosines"))
    if layout.dynamics:
        launch("dynamics")
    return output


def degrade(runtime: Runtime, clips: Clips, degradations: Degradations) -> Clips:
    lengths, bands = degradations.lengths, len(degradations.widths)
    output = Clips.packed(runtime.empty((int(lengths.sum()), bands), np.float32), lengths)
    floats = "wets", "decays", "gains", "noises", "flicker", "widths"
    launch = Kernel.of("degrade", _DEGRADE_THREADS, BANDS=bands).bind(
        len(clips),
        frames=on_device(runtime, clips.values),
        **upload_indices(
            runtime,
            starts=clips.starts,
            lengths=clips.lengths,
            offsets=output.offsets,
            delays=degradations.delays,
            periods=degradations.periods,
            phases=degradations.phases,
        ),
        **{name: on_device(runtime, getattr(degradations, name)) for name in floats},
        flickers=len(degradations.flicker),
        floor=LOG_FLOOR,
        output=output.values,
    )
    runtime.launch(launch)
    return output


def _logmel_kernel(gpu: Gpu, n_fft: int) -> tuple[Kernel, int, int]:
    """The kernel, the frames that a block takes at a time, and the scratch points that it needs."""
    points = n_fft if n_fft % 2 else n_fft // 2
    frames = min(max(_POINTS_PER_BLOCK // points, 1), _MOST_FRAMES_PER_BLOCK)
    pitch = points + points // 16 + 1
    buffer_points = 2 * frames * pitch
    fit = 8 * buffer_points + _STATIC_SHARED_BYTES <= gpu.shared_bytes
    kernel = Kernel.of(
        "logmel",
        _THREADS,
        8 * buffer_points if fit else 0,
        N_FFT=n_fft,
        POINTS=points,
        FRAMES=frames,
        PITCH=pitch,
        FIT=fit,
    )
    return kernel, frames, 0 if fit else buffer_points


def _clip_arguments(
    runtime: Runtime, samples: Clips, output_offsets: Indices, **more: Indices
) -> dict[str, Any]:
    indices = upload_indices(
        runtime,
        starts=samples.starts,
        lengths=samples.lengths,
        output_offsets=output_offsets,
        **more,
    )
    return {"samples": on_device(runtime, samples.values), "clips": len(samples), **indices}


@lru_cache(maxsize=16)
def _constants(runtime: Runtime, layout: Hashable, *names: str) -> dict[str, Array]:
    uploaded = {name: on_device(runtime, getattr(layout, name)) for name in names}
    runtime.wait()  # later calls may come on any stream
    return uploaded


@lru_cache(maxsize=16)
def _taps_by_output(runtime: Runtime, polyphase: Polyphase) -> Array:
    phases = np.arange(polyphase.up) * polyphase.down % polyphase.up
    taps = on_device(runtime, np.ascontiguousarray(polyphase.taps[phases].T))
    runtime.wait()  # later calls may come on any stream
    return taps


@lru_cache(maxsize=16)
def _bank_arguments(runtime: Runtime, bank: MelBank) -> dict[str, Any]:
    roots = np.exp(-2j * np.pi * np.arange(bank.n_fft) / bank.n_fft).astype(np.complex64)
    arrays = {"window": bank.window, "roots": roots, "filters": bank.filters, "spans": bank.spans}
    uploaded = {name: on_device(runtime, array) for name, array in arrays.items()}
    runtime.wait()  # later calls may come on any stream
    return {**uploaded, "hop": bank.hop, "bands": bank.bands, "depth": bank.depth}
