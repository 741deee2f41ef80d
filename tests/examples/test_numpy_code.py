import re

import numpy as np
import pytest
from scipy.optimize import curve_fit
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from tests.examples.scripts import figure, is_drawn, load, run


def test_scipy_minimize(tmp_path):
    output = run("scipy_minimize", tmp_path)
    assert figure(output, "minimum") < 1e-5
    assert is_drawn(tmp_path / "out/gaussian_process.png")

    random = np.random.default_rng(0)
    x = random.uniform(-4, 4, 60)
    y = np.sin(2 * x) + random.normal(0, 0.2, len(x))
    kernel = kernels.ConstantKernel() * kernels.RBF(1, (0.5, 5)) + kernels.WhiteKernel(0.1)
    best = GaussianProcessRegressor(kernel).fit(x[:, None], y).log_marginal_likelihood()
    assert figure(output, "log likelihood") == pytest.approx(best, abs=1e-3)


@pytest.mark.slow
def test_physics_informed(tmp_path):
    assert figure(run("physics_informed", tmp_path), "largest error") < 0.001
    assert is_drawn(tmp_path / "out/physics_informed.png")


def test_custom_op(tmp_path):
    assert figure(run("custom_op", tmp_path), "eccentricity") == pytest.approx(0.6, abs=0.02)
    assert is_drawn(tmp_path / "out/custom_op.png")


def test_curve_fit(tmp_path):
    output, example = run("curve_fit", tmp_path), load("curve_fit")
    t, y = example["measurements"]()
    best, covariance = curve_fit(
        lambda t, a, decay, frequency: a * np.exp(-decay * t) * np.sin(frequency * t),
        t,
        y,
        [2, 0.3, 2.5],
        sigma=np.full(len(t), example["NOISE"]),
        absolute_sigma=True,
    )
    values, errors = np.array(re.findall(r"(\S+) ± (\S+)", output), float).T
    assert values == pytest.approx(best, abs=1e-4)
    # SciPy's error bars leave out the term of the Hessian that has the residuals in it.
    assert errors == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.1)
    assert is_drawn(tmp_path / "out/curve_fit.png")


@pytest.mark.slow
def test_variational_inference(tmp_path):
    output = run("variational_inference", tmp_path)
    gap = figure(output, "exact log evidence") - figure(output, "lower bound")
    assert abs(gap) < 0.05  # It is the divergence from the exact posterior, up to sampling.
    assert is_drawn(tmp_path / "out/variational_inference.png")


@pytest.mark.slow
def test_phase_retrieval(tmp_path):
    output = run("phase_retrieval", tmp_path)
    assert figure(output, "error of the recovered mask") < 0.02
    assert is_drawn(tmp_path / "out/phase_retrieval.png")
