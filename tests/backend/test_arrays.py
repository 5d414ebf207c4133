"""Any library's arrays are read where they lie, or refused clearly."""

import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc import DeviceError, InputError, ops
from fastasc.backend.arrays import adopt, as_float32, of_kind
from tests.backend.cases import assert_close, noise, random_network

LAYERS = random_network().layers


class Foreign:
    """An array that speaks only DLPack and the array API."""

    def __init__(self, values, device=1):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda array: Foreign(np.from_dlpack(array)))


def input_gradient(gradient):
    network = ops.MLP(LAYERS)
    network.forward(noise(6, 15))
    return network.backward(gradient)


CALLS = {
    "resample": (lambda x: ops.resample(x, 3, 2), (700,)),
    "logmel": (lambda x: ops.logmel(x, 16000), (700,)),
    "mfcc": (lambda x: ops.mfcc(x, 16000, deltas=False), (700,)),
    "stack": (lambda x: ops.stack(x, 3), (6, 5)),
    "cross_entropy": (lambda x: ops.cross_entropy(x, Foreign(np.arange(6)))[1], (6, 7)),
    "forward": (lambda x: ops.MLP(LAYERS).forward(x), (6, 15)),
    "backward": (input_gradient, (6, 4)),
}


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


def misaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


FORMS = [
    np.float16,
    np.longdouble,
    np.asfortranarray,
    np.ndarray.tolist,
    np.ma.masked_invalid,
    read_only,
    misaligned,
    lambda x: x.astype(">f4"),
    lambda x: np.flip(np.flip(x).copy()),
    lambda x: x.repeat(2, axis=-1)[..., ::2],
]


@pytest.mark.parametrize("name", CALLS)
def test_every_form_of_the_same_numbers_gives_the_same_answer(name):
    call, shape = CALLS[name]
    values = np.float32(np.float16(noise(*shape)))
    for form in FORMS:
        result = call(form(values))
        assert (type(result), result.dtype) == (np.ndarray, np.float32)
        assert_array_equal(result, call(values))


@pytest.fixture(params=["Foreign", "torch", "jax.numpy"])
def convert(request):
    return Foreign if request.param == "Foreign" else pytest.importorskip(request.param).asarray


@pytest.mark.parametrize("name", CALLS)
def test_another_librarys_array_is_answered_in_kind(convert, name):
    call, shape = CALLS[name]
    array = convert(noise(*shape))
    result = call(array)
    assert type(result) is type(array)
    assert_array_equal(np.from_dlpack(result), call(noise(*shape)))


def test_contiguous_float32_is_not_copied(convert):
    array = convert(noise(6, 5))
    assert np.shares_memory(as_float32(adopt(array)), np.from_dlpack(array))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([[1.0], [1.0, 2.0]], "Cannot read this list"),
        (Foreign(np.zeros((2, 2), ">f4")), "Cannot read this Foreign .*byte order"),
        (np.ma.masked_less([[1.0, -1.0]], 0), "gaps"),
        ("frames.npy", "real numbers"),
        (None, "real numbers"),
    ],
)
def test_what_is_no_plain_array_is_refused(array, message):
    with pytest.raises(InputError, match=message):
        ops.stack(array, 3)


def test_a_gpus_array_goes_to_cupy_by_dlpack(monkeypatch):
    cupy = SimpleNamespace(ndarray=tuple, from_dlpack=lambda x: ("CuPy's", x))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    array = Foreign(noise(6), device=2)
    assert adopt(array) == ("CuPy's", array)


@pytest.mark.parametrize("result", [None, noise(3)])
def test_a_call_ends_only_when_the_gpu_has_read_another_librarys_array(result, monkeypatch):
    cupy = Mock(ndarray=tuple)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    of_kind(Foreign(noise(6), device=2), result)
    cupy.cuda.get_current_stream().synchronize.assert_called_once()


def test_a_gpus_array_needs_cupy_and_a_network_that_is_there(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    array = Foreign(noise(6, 15), device=2)
    with pytest.raises(DeviceError, match="cuda12 or cuda13"):
        ops.stack(array, 3)
    with pytest.raises(InputError, match="device='cuda'"):
        ops.MLP(LAYERS).forward(array)


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_backend")
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_arrays_stay_on_a_gpu(library):
    cupy, module = pytest.importorskip("cupy"), pytest.importorskip(library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("This PyTorch has no CUDA.")

    def through_every_kernel(samples, device):
        network = ops.MLP(LAYERS, device=device)
        inputs = ops.stack(ops.mfcc(samples, 16000, n_mfcc=5, deltas=False), 3, scale=0.01)
        return network.backward(ops.cross_entropy(network.forward(inputs), [0, 1, 3])[1])

    samples = module.from_dlpack(cupy.asarray(noise(700)))
    result = through_every_kernel(samples, "cuda")
    assert type(result) is type(samples)
    assert_close(cupy.from_dlpack(result).get(), through_every_kernel(noise(700), "cpu"), atol=1e-4)


def test_tensors_that_numpy_cannot_stand_for_are_refused():
    torch = pytest.importorskip("torch")
    ones = torch.ones(2, 2)
    for tensor in (ones.bfloat16(), ones.to("meta"), ones.to_sparse(), torch.nn.Parameter(ones)):
        with pytest.raises(InputError, match="Cannot read this"):
            ops.stack(tensor, 3)


def test_a_negated_view_of_a_tensor_keeps_its_sign():
    view = pytest.importorskip("torch").tensor([[1j, 2j]]).conj().imag
    assert ops.stack(view, 1).tolist() == [[-1, -2]]


def test_jax_arrays_that_numpy_cannot_stand_for_are_refused():
    jax = pytest.importorskip("jax")
    with pytest.raises(InputError, match="float32"):
        ops.stack(jax.numpy.ones((2, 2), "bfloat16"), 3)
    with pytest.raises(InputError, match="traced"):
        jax.jit(lambda x: ops.stack(x, 3))(noise(2, 2))


def test_gradients_are_pytorchs():
    torch = pytest.importorskip("torch")
    inputs, targets = torch.tensor(noise(9, 15), requires_grad=True), torch.arange(9) % 4
    layers = [tuple(map(torch.tensor, layer)) for layer in LAYERS]
    logits = (inputs @ layers[0][0] + layers[0][1]).relu() @ layers[1][0] + layers[1][1]
    torch.nn.functional.cross_entropy(logits, targets).backward()
    network = ops.MLP(layers)
    _, gradient = ops.cross_entropy(network.forward(inputs.detach()), targets)
    assert_close(network.backward(gradient).numpy(), inputs.grad.numpy(), atol=1e-7)
