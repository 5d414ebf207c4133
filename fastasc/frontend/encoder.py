"""Reads a backbone's ONNX graph, and runs it on windows of audio. It needs the backbone extra."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import load_external_data_for_model, uses_external_data

from fastasc.backend.cpu.machine import usable_cores
from fastasc.backend.values import Clips, Floats
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.frontend.presets import Preset
from fastasc.frontend.quantised import overflows, with_unsigned_weights
from fastasc.frontend.whisper import wrap_whisper

_CPU, _GPU = "CPUExecutionProvider", "CUDAExecutionProvider"
_GPU_SAMPLES = 2**21
"""In a batch. A CPU is quickest on one window a thread, whose activations stay in its cache."""
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
_MOST_LOADED = 2

_loading = Lock()
_loaded: dict[object, "Encoder"] = {}


def load_encoder(
    path: Path, preset: Preset | None, output: str | None, wanted: str | None
) -> "Encoder":
    """The graph up to ``output``, if its hash is the ``wanted`` one. It is read once a process."""
    status = path.stat()
    stamp = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    with _loading:
        for key, encoder in _loaded.items():
            if key in ((stamp, output), (stamp, None)) and output in (None, encoder.output):
                _require_hash(path, encoder.sha256, wanted)
                return encoder
        model, digest = _read(path, wanted)
        if preset:
            if digest != preset.sha256:
                raise InputError(f"{path} is damaged. Delete it, and it is downloaded again.")
            wrap_whisper(model, preset.layers)
        if len(_loaded) == _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
        return _loaded.setdefault((stamp, output), Encoder(path, model, digest, output))


class Encoder:
    """A graph that is cut down to one input, the waveform, and one output. Threads may share it."""

    def __init__(self, path: Path, model: onnx.ModelProto, sha256: str, output: str | None) -> None:
        self.path, self.model, self.sha256 = path, model, sha256
        self.output = self._only_embedding() if output is None else output
        self._cut()
        self.input, self.input_type, self._sizes = self._waveform()
        self._time = max(axis for axis, size in enumerate(self._sizes) if size != 1)
        self._sessions: dict[str, Any] = {}
        self.pooled_shape = cache(self._pooled_shape)

    @property
    def sample_rate(self) -> int | None:
        """In hertz, if the file's metadata has it."""
        said = {entry.key: entry.value for entry in self.model.metadata_props}.get(
            "sample_rate", ""
        )
        return int(said) if said.isdecimal() else None

    @property
    def window(self) -> int | None:
        """The samples that it takes, unless it takes any number."""
        return self._sizes[self._time]

    @property
    def fixed_batch(self) -> int | None:
        """The windows that it takes at a time, unless it takes any number."""
        return self._sizes[0] if self._time else 1

    def input_shape(self, batch: int, window: int) -> list[int]:
        sizes = {0: batch} | {self._time: window}
        return [sizes.get(axis, 1) for axis in range(len(self._sizes))]

    def _pooled_shape(self, window: int) -> tuple[int, int, int]:
        """One window's output as before × values × after, to be averaged over the first and last.

        The values lie along the last axis that is longer than 1 and whose length is fixed.
        """
        batch = self.fixed_batch or 1
        shape = [*self._run(_CPU, np.zeros(self.input_shape(batch, window))).shape] or [1]
        if batch > 1 and shape[0] != batch:
            raise InputError(f"{self.output!r} of {self.path} has no axis for the batch.")
        shape[0] //= batch
        declared = self._session(_CPU).get_outputs()[0].shape
        fixed = [isinstance(size, int) for size in declared] + [False] * len(shape)
        axis = max(range(len(shape)), key=lambda axis: (shape[axis] > 1, fixed[axis], axis))
        return int(np.prod(shape[:axis])), shape[axis], int(np.prod(shape[axis + 1 :]))

    def embed(self, windows: Clips, window: int, cpu_threads: int) -> Floats:
        """Windows × values. Shorter ones are padded to ``window`` samples with zeros.

        With no ``cpu_threads`` it runs on the GPU, if onnxruntime has one.
        """
        on_gpu = not cpu_threads and _GPU in _runtime().get_available_providers()
        on_gpu = on_gpu and _GPU in self._session(_GPU).get_providers()  # CUDA may fail to load
        size = self.fixed_batch or (-(-_GPU_SAMPLES // window) if on_gpu else 1)
        batches = [range(len(windows))[at : at + size] for at in range(0, len(windows), size)]
        run = partial(self._embed, _GPU if on_gpu else _CPU, windows, window)
        threads = 1 if on_gpu else min(cpu_threads or usable_cores(), len(batches))
        if threads == 1:
            return np.concatenate([*map(run, batches)])
        with ThreadPoolExecutor(threads, "fastasc-backbone") as pool:
            return np.concatenate([*pool.map(run, batches)])

    def _embed(self, provider: str, windows: Clips, window: int, chosen: range) -> Floats:
        batch = np.zeros((self.fixed_batch or len(chosen), window), np.float32)
        for row, index in zip(batch, chosen, strict=False):
            row[: windows.lengths[index]] = windows[index]
        outputs = self._run(provider, batch.reshape(self.input_shape(*batch.shape)))
        outputs = outputs.reshape(len(batch), *self.pooled_shape(window))[: len(chosen)]
        embeddings: Floats = outputs.mean(axis=(1, 3), dtype=np.float32)
        if not np.isfinite(embeddings).all():
            raise InputError(
                f"{self.output!r} of {self.path} is NaN or infinite for some audio. "
                "Choose another output, or another backbone."
            )
        return embeddings

    def _run(self, provider: str, batch: np.ndarray) -> np.ndarray:
        session = self._session(provider)
        with _refusing(f"{self.path} cannot run on a waveform of the shape {[*batch.shape]}"):
            (outputs,) = session.run(None, {self.input: batch.astype(self.input_type, copy=False)})
            return np.asarray(outputs, np.float32)

    def _session(self, provider: str) -> Any:
        with _loading:
            if provider not in self._sessions:
                runtime = _runtime()
                options = runtime.SessionOptions()
                # Threads share the windows instead, so their number changes no result.
                options.intra_op_num_threads, options.log_severity_level = 1, 4
                if provider == _GPU:
                    runtime.preload_dlls()  # CUDA's libraries, if pip installed them
                # A GPU leaves some 8-bit operators to the CPU too.
                model = with_unsigned_weights(self.model) if overflows(runtime) else self.model
                with _refusing(f"onnxruntime cannot load {self.path}"):
                    self._sessions[provider] = runtime.InferenceSession(
                        model.SerializeToString(), options, [*dict.fromkeys([provider, _CPU])]
                    )
            return self._sessions[provider]

    def _only_embedding(self) -> str:
        names = [output.name for output in self.model.graph.output]
        for likely in (
            names,
            [name for name in names if name.lower() in ("embedding", "embeddings")],
            [name for name in names if "embed" in name.lower()],
        ):
            if len(likely) == 1:
                return str(likely[0])
        raise InputError(
            f"{self.path} has the outputs {_listed(self.model.graph.output)}. "
            "Say which is the embedding with --set backbone.output=NAME."
        )

    def _cut(self) -> None:
        """Leave only what the output depends on, since onnxruntime would run the rest too."""
        graph = self.model.graph
        if not any(self.output in node.output for node in graph.node):
            raise InputError(
                f"{self.path} has no tensor {self.output!r}. "
                f"Its outputs are {_listed(graph.output)}."
            )
        needed = {self.output}
        for index in reversed(range(len(graph.node))):
            if needed.isdisjoint(filter(None, graph.node[index].output)):
                del graph.node[index]
            else:
                needed.update(_inputs_of(graph.node[index]))
        weights = {tensor.name for tensor in graph.initializer}
        _keep(graph.initializer, needed)
        _keep(graph.value_info, needed - {self.output})
        _keep(graph.input, needed - weights)
        _keep(graph.output, {self.output})
        if not graph.output:
            graph.output.add().name = self.output

    def _waveform(self) -> tuple[str, np.dtype[Any], list[int | None]]:
        """The name, the type and the shape of the input. An axis of any length is None."""
        inputs = self.model.graph.input
        if len(inputs) == 1 and inputs[0].type.tensor_type.elem_type in _FLOATS:
            sizes = _sizes_of(inputs[0])
            longer = [axis for axis, size in enumerate(sizes) if size != 1]
            if longer and all(sizes[axis] is None for axis in longer[:-1] if axis):
                kind = onnx.helper.tensor_dtype_to_np_dtype(inputs[0].type.tensor_type.elem_type)
                return inputs[0].name, kind, sizes
        raise InputError(
            f"{self.path} takes {_listed(inputs) or 'no input'}, but a backbone takes only a mono "
            "waveform of floats. Export the model together with its front end."
        )


def _read(path: Path, wanted: str | None) -> tuple[onnx.ModelProto, str]:
    content = path.read_bytes()
    digest = sha256(content)
    try:
        with _refusing(f"{path} cannot be read as an ONNX model"):
            model = onnx.load_model_from_string(content)
            if not model.graph.node:
                raise ValueError("it has no graph")
            external = [*filter(uses_external_data, model.graph.initializer)]
            load_external_data_for_model(model, str(path.parent))
    except InputError:
        _require_hash(path, digest.hexdigest(), wanted)
        raise
    for tensor in external:
        digest.update(tensor.raw_data)
    _require_hash(path, digest.hexdigest(), wanted)
    return model, digest.hexdigest()


def _require_hash(path: Path, found: str, wanted: str | None) -> None:
    if wanted not in (None, found):
        raise InputError(
            f"The backbone {path} has changed since the model was trained: its SHA-256 begins "
            f"{found[:12]}, not {wanted!s:.12}. Put the earlier file back, or train again."
        )


def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use over the network
    import onnxruntime

    return onnxruntime


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    """The errors of onnxruntime and of protobuf share no class."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{what}: {' '.join(str(error).split()):.400}") from error


def _inputs_of(node: onnx.NodeProto) -> Iterator[str]:
    """With those that its branches and loops take from outside."""
    yield from node.input
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (output.name for output in graph.output)
            for inner in graph.node:
                yield from _inputs_of(inner)


def _keep(items: Any, names: set[str]) -> None:
    for index in reversed(range(len(items))):
        if items[index].name not in names:
            del items[index]


def _sizes_of(tensor: onnx.ValueInfoProto) -> list[int | None]:
    return [d.dim_value if d.dim_value > 0 else None for d in tensor.type.tensor_type.shape.dim]


def _listed(tensors: Sequence[onnx.ValueInfoProto]) -> str:
    shapes = (" × ".join(str(size or "any") for size in _sizes_of(tensor)) for tensor in tensors)
    return some_of(f"{t.name!r} ({shape})" for t, shape in zip(tensors, shapes, strict=True))
