import numpy as np
import pytest

from fastasc.backend.cpu import machine
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.cpu.linear import gram, inverse_cholesky, product
from fastasc.backend.values import Clips, Layer, Network


@pytest.mark.parametrize(("rows", "terms", "columns"), [(1, 1, 1), (2, 70, 90), (300, 517, 33)])
def test_a_product_of_any_shape_and_order_is_numpys(rows, terms, columns):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(terms, rows)).T, rng.normal(size=(terms, columns))
    np.testing.assert_allclose(product(left, right), left @ right, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (90, 2), (3, 17), (600, 301)])
def test_a_gram_matrix_is_the_product_with_the_transpose(shape, instruction_set, monkeypatch):
    monkeypatch.setattr(machine, "instruction_sets", lambda: (instruction_set,))
    matrix = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_array_equal(gram(matrix), product(matrix.T, matrix))


@pytest.mark.parametrize("width", [1, 64, 65, 301])
def test_the_inverse_of_choleskys_factor_is_lapacks(width):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(width, 10)) / 3
    covariance = factors @ factors.T + 0.1 * np.eye(width)
    expected = np.linalg.inv(np.linalg.cholesky(covariance)).T
    np.testing.assert_allclose(inverse_cholesky(covariance.astype(np.float32)), expected, atol=1e-4)


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_a_layer_of_triangles_and_zeros_gives_the_whole_product(rows, instruction_set):
    rng = np.random.default_rng(0)
    triangle, inputs = np.triu(rng.normal(size=(333, 333))), rng.normal(size=(rows, 333))
    weights = np.hstack([triangle, np.zeros((333, 70)), triangle[:, :90]]).astype(np.float32)
    zeros, layer = np.zeros(333, np.float32), Layer(weights, np.ones_like(weights[0]))
    network = Network(zeros, zeros + 1, 1, (layer,), (layer.outputs,))
    classifier = CpuBackend(instruction_set=instruction_set).classifier(network)
    found = classifier.activations(Clips.single(inputs.astype(np.float32)), 0)
    np.testing.assert_allclose(found, inputs @ weights + 1, atol=1e-4)
