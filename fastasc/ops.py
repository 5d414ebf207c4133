"""The kernels that training runs on, for loops of your own.

They take NumPy or CuPy arrays, and those of PyTorch or JAX through DLPack. Each answers in float32,
where its input lives and in its kind. Only an input that is not contiguous float32 is copied.
"""

import threading
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from fastasc.backend import Precision, select_backend
from fastasc.backend.arrays import adopt, as_float32, device_of, of_kind, on_host
from fastasc.backend.training import Objective
from fastasc.backend.values import Array, Clips, Floats, Layer, Link, Window
from fastasc.data.limits import require_count, require_number
from fastasc.errors import InputError
from fastasc.frontend.waveforms import logmel, mfcc, resample, textures

__all__ = ["MLP", "Layer", "cross_entropy", "logmel", "mfcc", "resample", "stack", "textures"]

type Layers = Iterable[Layer | tuple[Array, Array]]

_MOST_VALUES_IN_A_ROW = 2**24
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_DROPOUT_BELOW = 1 - 2**-25
"""What lies above rounds to 1 in float32."""


def stack(
    frames: Array,
    context: int,
    *,
    mean: Array = 0.0,
    scale: Array = 1.0,
    threads: int | None = None,
) -> Array:
    """Each of a clip's frames among its neighbours, as frames × (context · bands).

    Row ``f`` starts at frame ``f - context // 2``, and the edge frames repeat. Values become
    ``(frame - mean) * scale``, where each is a number or has one for each band.

    >>> stack([[1.0], [2.0], [3.0]], 3).tolist()
    [[1.0, 1.0, 2.0], [1.0, 2.0, 3.0], [2.0, 3.0, 3.0]]
    """
    values = _matrix("The frames", frames)
    bands = values.shape[1]
    require_count("The context", context, 1, _MOST_VALUES_IN_A_ROW // bands)
    backend = select_backend(device_of(frames), threads=threads)
    window = Window(
        _by_band("The mean", mean, bands), _by_band("The scale", scale, bands), int(context)
    )
    return of_kind(frames, backend.stack(Clips.single(values), window))


def cross_entropy(
    logits: Array,
    targets: Array,
    *,
    heads: Sequence[int] | None = None,
    weights: Sequence[float] | None = None,
    link: Link = "softmax",
    reduction: Literal["mean", "none"] = "mean",
    threads: int | None = None,
) -> tuple[Any, Array]:
    """The mean loss of rows × classes of logits, in nats, and its gradient at them.

    ``targets`` has each row's class. With ``heads``, which counts the classes of softmax heads that
    lie side by side, it is rows × heads, and each head numbers its classes from 0. The loss then
    sums the heads', each times its entry in ``weights``: Xu's Eq. 4.

    Soft targets are floats from 0 to 1 in the shape of the logits. With ``link="sigmoid"`` the
    targets always have that shape, and a row's loss is the sum of its classes' binary losses.

    With ``reduction="none"`` the loss is an array with a value for each row, which stays where the
    logits are, so the call does not wait for a GPU. The gradient is still that of the mean.

    >>> loss, gradient = cross_entropy([[0.0, 0.0]], [1])
    >>> round(loss, 4), gradient.tolist()
    (0.6931, [[0.5, -0.5]])
    >>> cross_entropy([[0.0, 0.0]], [[1, 1]], link="sigmoid")[1].tolist()
    [[-0.5, -0.5]]
    """
    if link not in ("softmax", "sigmoid"):
        raise InputError(f"The link is softmax or sigmoid, not {link!r}.")
    if reduction not in ("mean", "none"):
        raise InputError(f"The reduction is mean or none, not {reduction!r}.")
    values = _matrix("The logits", logits)
    rows, classes = values.shape
    heads = (classes,) if heads is None else _listed("heads", heads)
    for head in heads:
        require_count("A head's number of classes", head, 1, classes)
    if sum(heads) != classes:
        raise InputError(f"The heads have {sum(heads)} classes, but the logits have {classes}.")
    if weights is not None:
        weights = _one_each("weights", weights, len(heads), "heads", _LARGEST_FLOAT)
    truth = _host_numbers("The targets", targets)
    soft = link == "sigmoid" or (truth.dtype.kind == "f" and truth.ndim == 2)
    truth = _probabilities(truth, values.shape) if soft else _classes(truth, rows, heads)
    objective = Objective(truth, tuple(heads), weights or (1.0,) * len(heads), link)
    backend = select_backend(device_of(logits), threads=threads)
    losses, gradient = backend.cross_entropy(values, objective)
    if reduction == "none":
        return of_kind(logits, as_float32(losses)), of_kind(logits, gradient)
    return float(backend.to_host(losses).mean(dtype=float)), of_kind(logits, gradient)


class MLP:
    """ReLU layers under a linear one, which stay packed for the kernels from step to step.

    Each layer is weights of inputs × outputs and a bias, and is copied. A step of training is
    ``forward``, ``backward`` and ``step``, on a batch of any size. With ``precision="auto"`` it
    multiplies in bf16 wherever training would.

    >>> network = MLP([([[1.0], [2.0]], [0.5])])
    >>> network.forward([[3.0, 4.0]]).tolist()
    [[11.5]]
    >>> network.backward([[1.0]]).tolist()
    [[1.0, 2.0]]
    >>> network.step(0.25)
    >>> network.layers()[0].weights.tolist()
    [[0.25], [1.0]]
    """

    def __init__(
        self,
        layers: Layers,
        *,
        seed: int = 0,
        device: Literal["cpu", "cuda"] = "cpu",
        threads: int | None = None,
        precision: Precision = "fp32",
    ) -> None:
        require_count("The seed", seed, 0, 2**32 - 1)
        if device not in ("cpu", "cuda"):
            raise InputError(f"An MLP lives where its batches do: on cpu or cuda, not {device!r}.")
        checked = _layers(layers)
        self._backend = select_backend(device, threads=threads, precision=precision)
        self._perceptron = self._backend.perceptron(checked, (), int(seed))
        self._widths, self._device, self._seed = _widths(checked), device, int(seed)
        self._draws = self._rows = 0
        self._last_call = ""
        self._lock = threading.Lock()  # passes share memory, so two must never run at once

    def forward(self, inputs: Array, *, dropout: Sequence[float] | None = None) -> Array:
        """The logits of rows × inputs.

        ``dropout`` has a rate for the inputs of each layer, and scales up what it keeps. The nth
        call that has it draws the masks of training's nth step with this network's seed.
        """
        depth = len(self._widths) - 1
        rates = (0.0,) * depth
        if dropout is not None:
            rates = _one_each("dropout", dropout, depth, "layers", _DROPOUT_BELOW)
        values = self._batch("The inputs", inputs, self._widths[0])
        with self._lock:
            self._last_call = ""  # in case this one fails
            logits = self._perceptron.forward(values, rates, self._draws % 2**31)
            self._draws += dropout is not None
            self._rows, self._last_call = len(values), "forward"
        return of_kind(inputs, logits)

    def backward(self, gradient: Array, *, to_inputs: bool = True) -> Array:
        """Take a loss's gradient at the last ``forward``'s logits, and return that at its inputs.

        Without ``to_inputs`` it saves that last product, and returns None.
        """
        values = self._batch("The gradient", gradient, self._widths[-1])
        with self._lock:
            self._require_after("backward", "forward", "backward")
            if len(values) != self._rows:
                raise InputError(
                    f"The gradient has {len(values)} rows, but the last batch had {self._rows}."
                )
            self._perceptron.backward(values)
            self._last_call = "backward"
            return of_kind(gradient, self._perceptron.input_gradient() if to_inputs else None)

    def step(
        self, rate: float | Sequence[float], *, momentum: float = 0.0, weight_decay: float = 0.0
    ) -> None:
        """SGD by the last ``backward``'s gradient, at one ``rate`` or at one for each layer.

        ``velocity = momentum * velocity - rate * (gradient + weight_decay * weights)`` is added to
        the weights, and likewise to the biases.
        """
        depth = len(self._widths) - 1
        each = rate if np.ndim(rate) else (rate,) * depth
        rates = _one_each("rate", each, depth, "layers", _LARGEST_FLOAT)
        require_number("The momentum", momentum, 0, 1)
        require_number("The weight decay", weight_decay, 0, _LARGEST_FLOAT)
        with self._lock:
            self._require_after("step", "backward")
            self._last_call = ""
            self._perceptron.descend(rates, float(momentum), float(weight_decay))

    def gradients(self) -> tuple[Layer, ...]:
        """The last ``backward``'s gradient at each layer, in NumPy. ``step`` does not need it."""
        with self._lock:
            self._require_after("gradients", "backward")
            return self._perceptron.gradients()

    def layers(self) -> tuple[Layer, ...]:
        """A copy of the weights and biases, in NumPy."""
        with self._lock:
            return self._perceptron.layers()

    def set_layers(self, layers: Layers) -> None:
        """Replace the weights and biases by others of the same shapes. The velocity stays."""
        checked = _layers(layers)
        if _widths(checked) != self._widths:
            raise InputError(
                f"These layers have the widths {_widths(checked)}, not {self._widths}. "
                "Make a new MLP for them."
            )
        with self._lock:
            velocity, self._last_call = self._perceptron.velocity(), ""
            self._perceptron = self._backend.perceptron(checked, velocity, self._seed)

    def __reduce__(self) -> str:
        raise TypeError("An MLP cannot be pickled or copied. Its layers() can.")

    def _batch(self, name: str, array: Array, width: int) -> Array:
        if (device := device_of(array)) != self._device:
            raise InputError(
                f"{name} must be on the network's device, {self._device}, not on {device}. "
                f"Move the array, or make the MLP with device={device!r}."
            )
        values = _matrix(name, array)
        if values.shape[1] != width:
            raise InputError(f"{name} must have {width} columns, not {values.shape[1]}.")
        return values

    def _require_after(self, call: str, *earlier: str) -> None:
        if self._last_call not in earlier:
            raise InputError(
                f"{call}() must follow {earlier[0]}(), with no change to the weights between them."
            )


def _numbers(name: str, array: Array) -> Array:
    values = adopt(array)
    if values.dtype.kind not in "fiub":
        raise InputError(f"{name} must be real numbers of a NumPy type, not {values.dtype}.")
    return values


def _host_numbers(name: str, array: Array) -> Array:
    return on_host(_numbers(name, array))


def _matrix(name: str, array: Array) -> Array:
    values = _numbers(name, array)
    if values.ndim != 2 or not values.size:
        raise InputError(f"{name} must be rows × columns and not empty, not {values.shape}.")
    return as_float32(values)


def _by_band(name: str, array: Array, bands: int) -> Floats:
    values = _host_numbers(name, array)
    if values.shape not in ((), (bands,), (1, bands)):
        raise InputError(f"{name} must be one number or {bands}, not of shape {values.shape}.")
    return np.full(bands, values, np.float32)


def _probabilities(values: Array, shape: tuple[int, ...]) -> Array:
    if values.shape != shape:
        raise InputError(f"Soft targets must have the logits' shape, {shape}, not {values.shape}.")
    if (outside := ~((values >= 0) & (values <= 1))).any():
        row, column = np.argwhere(outside)[0]
        raise InputError(
            f"Row {row} has the target {values[row, column]}, but a probability is from 0 to 1."
        )
    return as_float32(values)


def _classes(values: Array, rows: int, heads: Sequence[int]) -> Array:
    values = values[:, None] if values.ndim == 1 else values
    if values.dtype.kind not in "iu" or values.shape != (rows, len(heads)):
        raise InputError(
            f"The targets must be {rows} × {len(heads)} integers, a class for each row and head, "
            f"not {values.dtype} of shape {values.shape}."
        )
    if (outside := (values < 0) | (values >= heads)).any():
        row, head = np.argwhere(outside)[0]
        raise InputError(
            f"Row {row} has the target {values[row, head]}, "
            f"but head {head} has the classes 0 to {heads[head] - 1}."
        )
    return values.astype(np.int32, order="C")


def _listed(name: str, values: Any) -> tuple[Any, ...]:
    try:
        return tuple(values)
    except TypeError:
        raise InputError(f"{name} must be a list, not {values!r}.") from None


def _one_each(name: str, numbers: Array, count: int, parts: str, below: float) -> tuple[float, ...]:
    values = _host_numbers(name, numbers)
    if values.shape != (count,):
        raise InputError(f"{name} needs a number for each of {count} {parts}, not {numbers!r}.")
    floats = tuple(map(float, values.tolist()))
    for value in floats:
        require_number(name, value, 0, below)
    return floats


def _layers(layers: Layers) -> list[Layer]:
    checked: list[Layer] = []
    for index, pair in enumerate(_listed("The layers", layers)):
        arrays = [_host_numbers(f"Layer {index}", each) for each in _listed(f"Layer {index}", pair)]
        shapes = [array.shape for array in arrays]
        if len(shapes) != 2 or len(shapes[0]) != 2 or shapes[0][1:] != shapes[1]:
            raise InputError(
                f"Layer {index} must be weights of inputs × outputs and a bias for each output, "
                f"not arrays of the shapes {shapes}."
            )
        if checked and checked[-1].outputs != shapes[0][0]:
            raise InputError(
                f"Layer {index} takes {shapes[0][0]} inputs, "
                f"but the one before it has {checked[-1].outputs} outputs."
            )
        checked.append(Layer(*map(as_float32, arrays)))
    if not checked:
        raise InputError("An MLP needs at least one layer.")
    return checked


def _widths(layers: Sequence[Layer]) -> tuple[int, ...]:
    return layers[0].inputs, *(layer.outputs for layer in layers)
