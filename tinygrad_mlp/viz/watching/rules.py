"""The rules that read a record for what is wrong with the training.

A symptom alone is seldom a fault: a network that has solved its task is often saturated, and its
gradients are tiny. So most rules also ask what the loss did.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..numbers import listed
from .findings import Finding
from .layers import layer_name
from .samples import Record, Track
from .trends import LAST, Trends, column_medians, known_median, written


@np.errstate(all="ignore")
def findings_of(record: Record) -> list[Finding]:
    """Causes come before their effects, and an effect that another finding explains is left out."""
    found = [record.not_finite] if record.not_finite else []
    trends = Trends(record)
    if not trends.steps:
        return found
    overshooting = [*not_cleared(record, trends)] or [*rate_too_high(trends)]
    found += [*overshooting, *exploding(trends)]
    if record.not_finite is None:
        start = [*equal_units(trends), *shrinking(trends)]
        stuck = [*start, *dead(trends), *saturated(trends)]
        stuck += [] if overshooting or start else vanishing(trends)
        found += [*stuck, *never_moving(record, is_explained=bool(stuck))]
        found = found or [*uphill(trends)] or [*rate_too_low(trends)] or [*rate_collapsed(trends)]
    return found


# Faults in what flows through the layers, forward or backward.


def exploding(trends: Trends) -> Iterator[Finding]:
    norms = np.nan_to_num(trends.of_all("gradient_norm"), posinf=np.inf)
    if not norms.size:
        return
    largest = norms.max(axis=0)
    first, last = largest[:2].min(), np.median(largest[-min(LAST, 1 + len(largest) // 4) :])
    if last > 1000 * first > 0 and last > 100 and not trends.end < trends.start:
        sample = int((largest > 10 * first).argmax())
        yield trends.finding(
            "exploding",
            trends.matrices[norms[:, -1].argmax()],
            trends.steps[sample],
            f"the norm of the gradient grew from {written(first)} to {written(largest[-1])}",
            "Lower the learning rate, scale the data, or clip with nn.utils.clip_grad_norm_.",
        )
        return
    # Large data give large gradients too, but those do not grow from layer to layer.
    outputs = np.nan_to_num(trends.of_all("activation_rms")[:, 0])
    growth = outputs.max() / outputs[0] if outputs[0] else 0
    back = known_median(largest / norms[-1]) if norms[-1].any() else 0
    if np.median(largest) > 1000 and max(growth, back) > 1000:
        how = f"the outputs grow {written(growth)}-fold from the first layer on"
        worst = (outputs > 30 * outputs[0]).argmax()
        if back > growth:
            how = f"that is {written(back)} times the last layer's"
            worst = np.median(norms, axis=1).argmax()
        yield trends.finding(
            "exploding",
            trends.matrices[worst],
            trends.steps[int((largest > 1000).argmax())],
            f"the norm of the gradient is about {written(np.median(largest))}, and {how}",
            "Start from smaller weights, as nn.init.kaiming_normal_ gives, add normalisation, or "
            "clip with nn.utils.clip_grad_norm_.",
        )


def vanishing(trends: Trends) -> Iterator[Finding]:
    if len(trends.matrices) < 3 or trends.fell_to(0.5) or trends.is_solved:
        return
    norms = np.nan_to_num(trends.of_all("gradient_norm"))
    # If all the weights are tiny, so are all the gradients. Then the loss sets the scale.
    usual = np.fmax(norms.max(axis=0), 0.1 * min(abs(trends.start), 10))
    outputs = trends.of_all("activation_rms")[:, 0]
    has_faded = outputs[-1] < 0.01 * outputs[0]
    is_tiny = (norms[0] > 0) & (norms[0] < (2e-2 if has_faded else 2e-3) * usual)
    if is_tiny.mean() >= 0.8 and is_tiny[-LAST:].any():
        first, last = np.median(norms[0]), np.median(norms[-1])
        yield trends.finding(
            "vanishing",
            trends.matrices[0],
            trends.since(is_tiny),
            f"the norm of its gradient is about {written(first)}, against {written(last)} in the "
            f"last layer, and {trends.loss_text}",
            "Use ReLU with nn.init.kaiming_normal_, add normalisation or skip connections, or "
            "take fewer layers.",
        )


def dead(trends: Trends) -> Iterator[Finding]:
    least = 0.9 if trends.is_solved else 0.7
    if tracks := _affected(trends, "dead", least):
        step = trends.since(trends.of(tracks[0], "dead") >= least)
        cause = "Lower the learning rate"
        if step == trends.steps[0] or np.nansum(trends.updates) < 0.05:  # No update did it.
            cause = "Centre the inputs, start the biases at 0 and the weights at random"
        if trends.has_large_inputs:
            cause = "Standardise the inputs, which seem large"
        what = "gave 0 for every input sampled, and so got no gradient"
        remedy = f"{cause}, or use nn.LeakyReLU."
        if tracks[0].is_last:
            remedy = "A ReLU on the output cannot reach a negative target, nor leave 0. Drop it."
        yield trends.finding("dead", tracks[0], step, _units(trends, tracks, "dead", what), remedy)


def saturated(trends: Trends) -> Iterator[Finding]:
    tracks = [
        track
        for track in _affected(trends, "saturated", 0.6)
        if not (trends.fell_to(0.5) and trends.of(track, "saturated")[0] < 0.5)
    ]
    if tracks and not trends.is_solved:
        worst = tracks[0]
        step = trends.since(trends.of(worst, "saturated") >= 0.6)
        what = "sat on the flat ends of the curve for most inputs"
        remedy = "Lower the learning rate, or put a normalisation layer before the activation."
        if worst.is_last:
            remedy = f"Check that the targets lie in the range of {worst.activation}, or drop it."
        elif step == trends.steps[0]:
            remedy = (
                "Standardise the inputs, and start from smaller weights, as "
                "nn.init.xavier_uniform_ gives."
            )
        evidence = f"{_units(trends, tracks, 'saturated', what)}, and {trends.loss_text}"
        yield trends.finding("saturated", worst, step, evidence, remedy)


def equal_units(trends: Trends) -> Iterator[Finding]:
    for track in [x for x in trends.matrices if x.has_equal_units and not x.is_last][:1]:
        if trends.steps[-1] >= 10 and not trends.is_solved:
            evidence = f"all its {track.units:,} units have the same weights, and so act as one"
            remedy = "Start the weights at random, since equal units get equal gradients."
            yield trends.finding("equal units", track, 1, evidence, remedy)


def _affected(trends: Trends, name: str, least: float) -> list[Track]:
    """The layers that end with this share of such units or more, worst first."""
    shares = {}
    for track in trends.tracks:
        series = trends.of(track, name)
        share = min(known_median(series[-LAST:]), known_median(series[-1:]))
        # An output is meant to reach its limits, as long as it does so where it should.
        is_excused = track.is_last and (trends.fell_to(0.5) or trends.end < 0.2 or share < 0.9)
        if share >= least and track.rows >= 16 and not is_excused:
            shares[track.layer.name] = share, track
    return [track for _, track in sorted(shares.values(), key=lambda pair: -pair[0])]


def _units(trends: Trends, tracks: list[Track], name: str, what: str) -> str:
    worst = tracks[0]
    count = round(trends.of(worst, name)[-1] * worst.units)
    others = [track.layer.name for track in tracks[1:]]
    kind = "ReLU" if worst.activation == "relu" else worst.activation
    units = f"{count:,} of its {worst.units:,} {kind} units" if worst.units > 1 else f"its {kind}"
    also = f", as did most in layer{'s' * (len(others) > 1)} {listed(others)}" if others else ""
    return f"{units} {what}{also}"


# Faults of the updates: their size, their direction, or their absence.


def not_cleared(record: Record, trends: Trends) -> Iterator[Finding]:
    if record.clears is False and np.count_nonzero(trends.updates > 0) >= 5:
        yield trends.finding(
            "not cleared",
            trends.matrices[0],
            2,
            "each backward pass added to the gradients that the last update had used already, and "
            + trends.loss_text,
            "Call optimizer.zero_grad() before backward().",
        )


def rate_too_high(trends: Trends) -> Iterator[Finding]:
    updates, start = np.nan_to_num(trends.updates, posinf=np.inf), trends.start
    if not trends.matrices or not start > 0 or trends.is_solved:
        return
    peak = max(trends.losses.values())
    # Large steps do no harm while the loss falls, and a GAN's loss may rise with small ones.
    ends_higher = trends.end > 1.5 * start and updates.max() >= 0.1
    was_thrown = updates.max() >= 0.5 and peak > 1.3 * start
    was_thrown = was_thrown and not trends.fell_to(0.1 if peak > 20 * start else 0.5)
    bounces = len(updates) >= 20 and np.median(updates[-10:]) >= 0.1 and not trends.fell_to(0.7)
    if not (ends_higher or was_thrown or bounces):
        return
    sample = int((updates >= min(updates.max(), 0.5 if was_thrown else 0.1)).argmax())
    ratios = np.nan_to_num(trends.of_all("update_ratio")[:, sample])
    remedy = "Divide the rate by 10."
    if trends.has_large_inputs:
        remedy = "Standardise the inputs, which seem large, or divide the rate by 10."
    yield trends.finding(
        "rate too high",
        trends.matrices[ratios.argmax()],
        trends.steps[sample],
        f"one update was {written(ratios.max())} times the size of the weights, where 0.001 to "
        f"0.01 is usual, and {trends.loss_text}",
        remedy,
    )


def rate_too_low(trends: Trends) -> Iterator[Finding]:
    if trends.steps[-1] < 50 or not trends.matrices or trends.fell_to(0.9) or trends.is_solved:
        return
    ratios = np.nan_to_num(column_medians(trends.of_all("update_ratio").T))
    distances = column_medians(trends.of_all("distance"))
    # Near a minimum the weights wander, and get twice as far in four times the steps. On a slope
    # they get four times as far.
    earlier = int(np.searchsorted(trends.steps, trends.steps[-1] / 4))
    is_on_a_slope = distances[-1] > 2.8 * distances[earlier]
    # An untrained classifier, or a regression on standardised targets, starts above 0.5. A lower
    # loss suggests fine-tuning, where small updates are meant.
    least = 2e-4 if abs(trends.start) > 0.5 else 5e-6
    if 0 < ratios.max() < least and distances[-1] < 0.05 and is_on_a_slope:
        factor = 10 ** round(math.log10(3e-3 / ratios.max()))
        yield trends.finding(
            "rate too low",
            trends.matrices[np.where(ratios > 0, ratios, np.inf).argmin()],
            trends.steps[0],
            f"updates are at most {written(ratios.max())} times the size of the weights, where "
            f"0.001 to 0.01 is usual, and {trends.loss_text} in {trends.steps[-1]:,} steps",
            f"Multiply the rate by {factor:,}, or loosen any clipping of the gradient.",
        )


def rate_collapsed(trends: Trends) -> Iterator[Finding]:
    if trends.steps[-1] < 50 or not trends.matrices or trends.fell_to(0.5) or trends.is_solved:
        return
    norms = trends.of_all("gradient_norm").max(axis=0)
    # At a minimum the gradient would have shrunk with the updates.
    has_stopped = (trends.updates < 1e-4 * trends.updates[0]) & (norms > 0.1 * norms[0])
    if has_stopped[-1] and (step := trends.since(has_stopped)) < trends.steps[-1] / 2:
        yield trends.finding(
            "rate too low",
            trends.matrices[0],
            step,
            f"updates fell from {written(trends.updates[0])} to {written(trends.updates[-1])} "
            f"times the size of the weights while the gradients stayed, and {trends.loss_text}",
            "Slow the schedule down: one that is meant for epochs must not be stepped each batch.",
        )


def uphill(trends: Trends) -> Iterator[Finding]:
    """A GAN's loss, or a policy's, may rise too, but neither so far nor so steadily."""
    losses = np.array(list(trends.losses.values()))
    is_steady = len(losses) > 20 and np.mean(np.diff(losses[-20:]) > 0) >= 0.9
    if is_steady and trends.end > 10 * trends.start > 0:
        yield trends.finding(
            "uphill",
            trends.matrices[np.nan_to_num(trends.of_all("distance")[:, -1]).argmax()],
            trends.steps[0],
            f"with updates of a usual size, {trends.loss_text}",
            "Check the sign of the update, and the optimiser's maximize.",
        )


def shrinking(trends: Trends) -> Iterator[Finding]:
    sizes = trends.of_all("weight_rms")
    shares = sizes / sizes[:, :1]
    if len(sizes) and shares[:, -1].max() < 0.1 and not (trends.fell_to(0.8) or trends.is_solved):
        yield trends.finding(
            "shrinking",
            trends.matrices[shares[:, -1].argmin()],
            trends.since(shares.max(axis=0) < 0.5),
            f"every weight has less than {written(shares[:, -1].max())} of the size that it began "
            f"with, and {trends.loss_text}",
            "Lower the weight decay, or the penalty on the weights.",
        )


def never_moving(record: Record, *, is_explained: bool) -> Iterator[Finding]:
    is_all = len(record.unmoved) == record.trainable
    if record.steps < (10 if is_all else 2):  # The first update may be yet to come.
        return
    sizes = record.unmoved.items()
    cases = [
        (
            [name for name, size in sizes if size is None],
            "got no gradient",
            "The loss does not depend on them: look for a layer that forward skips, or for a "
            ".detach(), .numpy() or no_grad on the way. If that is meant, freeze them with "
            ".requires_grad_(False).",
        ),
        (
            [name for name, size in sizes if size == 0 and not is_explained],
            "got a gradient of exactly 0",
            "Look for a step, a rounding or a factor of 0 between them and the loss.",
        ),
        (
            # Less than this may be the rounding error of a true 0, as of a bias before a norm.
            [name for name, size in sizes if size is not None and size > 1e-6],
            "got gradients but no update",
            "Call optimizer.step() after backward() and before zero_grad(), with a rate above 0, "
            "and make the optimiser from "
            + ("this model's parameters()." if is_all else "all of the model's parameters()."),
        ),
    ]
    for names, what, remedy in cases:
        if names:
            evidence = f"{listed(names)} {what} in {record.steps:,} steps"
            yield Finding("never moves", layer_name(names[0], record.title), 1, evidence, remedy)
