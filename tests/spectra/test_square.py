import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nnvitals as nv


def test_a_companion_matrix_gives_its_polynomial_roots():
    # x^3 - 2x^2 + x - 2 = (x - 2)(x^2 + 1)
    values = nv.eigenvalues([[2, -1, 2], [1, 0, 0], [0, 1, 0]])
    np.testing.assert_allclose(sorted(values, key=np.imag), [-1j, 2, 1j], atol=1e-12)


def test_real_eigenvalues_come_back_real(rng):
    factor = rng.standard_normal((60, 3))
    assert nv.eigenvalues(factor @ factor.T).dtype == np.float64
    assert sorted(nv.eigenvalues([[1, 5], [0, 3]])) == [1, 3]


@given(st.integers(1, 12), st.integers(0, 1000), st.sampled_from([0, 1j]))
def test_sum_is_the_trace_and_product_the_determinant(size, seed, imaginary):
    real, other = np.random.default_rng(seed).standard_normal((2, size, size))
    matrix = real + imaginary * other
    values = nv.eigenvalues(matrix)
    assert values.sum() == pytest.approx(np.trace(matrix))
    assert values.prod() == pytest.approx(np.linalg.det(matrix))


@pytest.mark.parametrize(
    ("matrix", "message"), [(np.ones((2, 3)), "square"), ([1, 2], "square"), ([[np.nan]], "finite")]
)
def test_bad_input_is_named(matrix, message):
    with pytest.raises(nv.InputError, match=message):
        nv.eigenvalues(matrix)
