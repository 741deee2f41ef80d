import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.viz.reading import number
from tinygrad_mlp.viz.numbers import Numbers, format_number


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.0, "0"), (-1.5, "−1.5"), (1e-5, "1e−5"), (123456.0, "1.235e5"), (-np.inf, "−∞"), (7, "7")],
)
def test_format(value, text):
    assert format_number(value) == text


@given(
    hnp.arrays(float, hnp.array_shapes(min_dims=0, max_side=4), elements=st.floats(-1e300, 1e300))
)
def test_elements_read_back_and_only_zero_reads_as_zero(array):
    matrices = Numbers.of(array).matrices()
    assert list(matrices) == list(np.ndindex(array.shape[:-2]))
    shown = np.vectorize(number)([*matrices.values()])
    assert shown.shape[1:] == (1, 1, *array.shape)[-2:]
    np.testing.assert_allclose(shown.ravel(), array.ravel(), rtol=5.1e-3, atol=0)
    np.testing.assert_array_equal(np.sign(shown).ravel(), np.sign(array.ravel()))


def test_a_small_number_gets_the_digits_that_are_asked_for():
    assert format_number(1.00001e-4, 6) == "1.00001e−4" and format_number(9.996e-5) == "9.996e−5"


def test_statistics_leave_out_and_count_what_is_not_finite():
    statistics = Numbers.of(np.array([1e200, 3e200, np.nan, np.inf])).statistics
    assert list(statistics.values()) == ["2e200", "1e200", "1e200", "3e200", "1", "1"]


@pytest.mark.parametrize(
    ("array", "mean"),
    [
        (np.float32([0.1, 0.2, -0.3]), "≈ 0"),
        (np.array([1.0, -1.0, 3e-9]), "1e−9"),
        (np.array([0.0, 0.0]), "0"),
    ],
)
def test_a_mean_that_is_only_rounding_error_is_about_zero(array, mean):
    assert Numbers.of(array).statistics["mean"] == mean
