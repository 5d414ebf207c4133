import numpy as np
import pytest

from fastasc.backend.cpu.linear import gram, inverse_cholesky, product


@pytest.mark.parametrize(("rows", "terms", "columns"), [(1, 1, 1), (2, 70, 90), (300, 517, 33)])
def test_a_product_of_any_shape_and_order_is_numpys(rows, terms, columns):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(terms, rows)).T, rng.normal(size=(terms, columns))
    np.testing.assert_allclose(product(left, right), left @ right, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (90, 2), (3, 17), (600, 301)])
def test_a_gram_matrix_is_the_product_with_the_transpose(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_array_equal(gram(matrix), product(matrix.T, matrix))


@pytest.mark.parametrize("width", [1, 64, 65, 301])
def test_the_inverse_of_choleskys_factor_is_lapacks(width):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(width, 10)) / 3
    covariance = factors @ factors.T + 0.1 * np.eye(width)
    expected = np.linalg.inv(np.linalg.cholesky(covariance)).T
    np.testing.assert_allclose(inverse_cholesky(covariance.astype(np.float32)), expected, atol=1e-4)
