import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tinygrad_mlp import Tensor, nn
from tinygrad_mlp.nn import functional as F

LN2 = math.log(2)
PAIRED = [
    *(F.mse_loss, F.half_squared_error, F.l1_loss, F.huber_loss),
    *(F.binary_cross_entropy, F.binary_cross_entropy_with_logits),
]


def loss_and_slope(function, x, target, **options):
    x = Tensor(x, requires_grad=True)
    loss = function(x, target, **options)
    loss.sum().backward()
    return loss.data, x.grad


@pytest.mark.parametrize(
    ("function", "each"),
    [
        (F.mse_loss, [[0.25, 9], [4, 0]]),
        (F.half_squared_error, [4.625, 2]),
        (F.l1_loss, [[0.5, 3], [2, 0]]),
        (F.huber_loss, [[0.125, 2.5], [1.5, 0]]),
    ],
)
def test_regression_losses_and_their_reductions(function, each):
    x, target = [[1.5, 4], [-1, 1]], np.ones((2, 2), int)
    assert function(x, target, reduction="none").tolist() == each
    assert function(x, target, reduction="sum").item() == np.sum(each)
    assert function(x, target).item() == np.mean(each)


@pytest.mark.parametrize("function", PAIRED)
def test_targets_are_never_broadcast(function):
    with pytest.raises(ValueError, match=r"\(2, 1\).*\(2,\)"):
        function([[0], [2]], [0, 2])


@pytest.mark.parametrize("function", PAIRED)
def test_targets_take_the_predictions_dtype(function):
    for target in (np.array([1.0]), [True], pd.Series([1])):
        assert function(np.float32([0.5]), target).dtype == np.float32


def test_unsigned_integers_do_not_wrap_around():
    assert F.l1_loss(np.uint8([1]), np.uint8([3])).item() == 2


@pytest.mark.parametrize("function", [*PAIRED, F.cross_entropy, F.nll_loss])
def test_a_wrong_reduction_and_an_empty_mean_are_refused(function):
    shape = (0,) if function in PAIRED else (0, 2)
    with pytest.raises(ValueError, match="'mean', 'sum' or 'none'"):
        function(np.zeros(shape), [], reduction="average")
    with pytest.raises(ValueError, match="empty"):
        function(np.zeros(shape), [])
    assert function(np.zeros(shape), [], reduction="sum").item() == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_binary_cross_entropy_of_certain_predictions(dtype):
    p = np.array([0, 1], dtype)
    loss, slope = loss_and_slope(F.binary_cross_entropy, p, [0, 1])
    assert loss == 0 and slope.tolist() == [0.5, -0.5]
    loss, slope = loss_and_slope(F.binary_cross_entropy, p, [1, 0])
    assert loss == 100
    assert_allclose(slope, [-5e11, 5e11], rtol=1e-6)


def test_binary_cross_entropy_still_learns_from_a_saturated_sigmoid():
    loss, slope = loss_and_slope(lambda x, y: F.binary_cross_entropy(F.sigmoid(x), y), [-60], [1])
    assert_allclose([loss, *slope], [60, -1])


def test_logits_of_any_size():
    with_logits = F.binary_cross_entropy_with_logits
    result = loss_and_slope(with_logits, [0, -800], [1, 1], reduction="none")
    assert_allclose(result, [[LN2, 800], [-0.5, -1]], rtol=1e-15)
    assert_allclose(loss_and_slope(with_logits, 40, 1), [math.exp(-40), -math.exp(-40)])
    assert_allclose(with_logits([0, 0], [1, 0], [1, 5], pos_weight=3).item(), 4 * LN2)


def test_probabilities_outside_the_unit_interval_are_refused():
    with pytest.raises(ValueError, match=r"got 2\.0.*with_logits"):
        F.binary_cross_entropy([2], [1])
    with pytest.raises(ValueError, match="labels ±1"):
        F.binary_cross_entropy_with_logits([2], [-1])
    with pytest.raises(ValueError, match="must broadcast"):
        F.binary_cross_entropy([0.5, 0.5], [1, 1], weight=[[1], [2]])


@pytest.mark.parametrize("function", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("label", [-1, 3, 0.5, np.nan, np.inf])
def test_a_label_that_is_no_class_is_refused(function, label):
    with pytest.raises(ValueError, match=r"from 0 to 2|whole numbers"):
        function(np.zeros((2, 3)), [0, label])


@pytest.mark.parametrize(
    "target",
    [[1, 0], [1.0, 0.0], [True, False], np.uint8([1, 0]), pd.Series([1, 0]), [[0, 1], [1, 0]]],
)
def test_labels_as_users_hold_them(target):
    loss, slope = loss_and_slope(F.cross_entropy, [[800, 0], [3, 3]], target)
    assert_allclose(loss, (800 + LN2) / 2)
    assert_allclose(slope, [[0.5, -0.5], [-0.25, 0.25]])


def test_weights_smoothing_and_ignored_labels():
    log_p = np.log([[0.5, 0.5], [0.75, 0.25], [0.1, 0.9]])
    labels, weight = [0, 1, -100], [1, 3]
    assert_allclose(F.cross_entropy(log_p, labels).item(), 1.5 * LN2)
    assert_allclose(nn.NLLLoss(weight)(log_p, labels).item(), 7 / 4 * LN2)
    smoothed = F.cross_entropy(log_p, labels, label_smoothing=0.2, reduction="none")
    assert_allclose(smoothed.data, [LN2, -log_p[1] @ [0.1, 0.9], 0])


@pytest.mark.parametrize("options", [{}, {"weight": [1, 2]}, {"label_smoothing": 0.1}])
def test_ignored_rows_cost_nothing_whatever_they_hold(options):
    rows = [[-np.inf, 0], [np.nan, 0]]
    loss, slope = loss_and_slope(F.cross_entropy, rows, [-100, -100], **options)
    assert loss == 0 and not slope.any()


@pytest.mark.parametrize("target", [[0], [[1, 0, 0]]])
def test_a_class_masked_with_minus_infinity(target):
    loss, slope = loss_and_slope(F.cross_entropy, [[0, 0, -np.inf]], target)
    assert_allclose([loss, *slope[0]], [LN2, -0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("shape", "target", "message"),
    [
        ((2, 3), [[0], [1]], r"must have shape \(2,\), not \(2, 1\)"),
        ((2, 5, 3), np.zeros((2, 5), int), "along axis 1"),
        ((2, 1), [[0], [1]], "one class"),
    ],
)
def test_misshapen_targets_are_refused(shape, target, message):
    with pytest.raises(ValueError, match=message):
        F.cross_entropy(np.zeros(shape), target)


@pytest.mark.parametrize("log_target", [False, True])
def test_an_impossible_class_adds_nothing_to_the_divergence(log_target):
    log_q = Tensor([[np.log(0.5), -np.inf, np.log(0.5)]], requires_grad=True)
    target = [[0, -np.inf, -np.inf]] if log_target else [[1, 0, 0]]
    loss = F.kl_div(log_q, target, reduction="batchmean", log_target=log_target)
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2)) and log_q.grad.tolist() == [[-1, 0, 0]]


def test_logarithms_as_the_target_of_a_divergence_are_refused():
    with pytest.raises(ValueError, match="log_target=True"):
        F.kl_div([-1.0], [-1.0])
