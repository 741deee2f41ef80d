"""Plant faults in every built-in rule, one at a time, and see whether the suite notices.

    python -m tests.testing.mutation [OP ...]

One run of the tests of ops and layers shows which tests call which rule, and which faults would
have changed a result. Each such fault is then planted, and those tests run until one fails.
"""

import collections
import functools
import importlib
import pkgutil
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import Phase, settings

from tinygrad_mlp import nn, ops
from tinygrad_mlp.core.backward import Piece
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.core.primitive import Primitive
from tinygrad_mlp.ops.common import TABLE

# `tg.jit` does not compile through a rule that has been replaced, so its tests are left out.
SUITE = ["tests/ops", "tests/nn", "-k", "not compil"]
TRIALS = 40  # Calls of a rule, in each test, on which to try whether a fault changes its result.


def times(share, factor):
    return share._replace(values=share.values * factor) if type(share) is Piece else share * factor


def swapped(op, rule, grad, out, *inputs, **options):
    """The rule with the first two operands that have a derivative exchanged."""
    if op.variadic:
        position, operands = inputs
        other = 1 - position if position < 2 <= len(operands) else position
        return rule(grad, out, other, operands, **options)
    first, second = [i for i, each in enumerate(op.rules) if each is not None][:2]
    inputs = list(inputs)
    inputs[first], inputs[second] = inputs[second], inputs[first]
    return rule(grad, out, *inputs, **options)


FAULTS = {
    "sign": lambda op, rule, *args, **options: times(rule(*args, **options), -1),
    "factor of 1.001": lambda op, rule, *args, **options: times(rule(*args, **options), 1.001),
    "swapped operands": swapped,
    "dropped upstream": lambda op, rule, grad, *rest, **options: rule(
        np.ones_like(grad), *rest, **options
    ),
}


class Mutant(NamedTuple):
    op: Primitive
    position: int
    fault: str

    def __str__(self):
        return f"{self.op.name}, rule {self.position}: {self.fault}"


def primitives():
    found = list(TABLE.values())
    for package in (ops, nn):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            found += vars(importlib.import_module(module.name)).values()
    return list(dict.fromkeys(x for x in found if isinstance(x, Primitive)))


def mutants(op):
    has_two = op.variadic or sum(rule is not None for rule in op.rules) > 1
    return [
        Mutant(op, position, fault)
        for position, rule in enumerate(op.rules)
        for fault in FAULTS
        if rule is not None and (has_two or fault != "swapped operands")
    ]


def replace_rule(patch, op, position, replacement):
    """Have `replacement(rule, ...)` stand in for a rule, and look as built-in as the rule did."""
    rule = op.rules[position]
    stand_in = functools.wraps(rule)(lambda *args, **options: replacement(rule, *args, **options))
    patch.setattr(op, "rules", (*op.rules[:position], stand_in, *op.rules[position + 1 :]))


def plant(patch, mutant):
    fault = functools.partial(FAULTS[mutant.fault], mutant.op)
    replace_rule(patch, mutant.op, mutant.position, fault)


def same(first, second):
    if type(first) is Piece:
        first, second = first.values, second.values
    first, second = value_of(first), value_of(second)
    return np.shape(first) == np.shape(second) and np.allclose(first, second, 1e-9, 0, True)


class MutationRun:
    """A pytest plugin that replaces the loop over the tests."""

    def __init__(self, names):
        self.mutants = [
            m for op in primitives() if not names or op.name in names for m in mutants(op)
        ]
        self.reached = set()
        self.exposing = collections.defaultdict(dict)  # By mutant, the tests whose results change.
        self.item, self.trials, self.probing = None, collections.Counter(), False
        self.failed, self.seconds = False, collections.Counter()
        self.broken, self.caught, self.survived, self.harmless = [], [], [], []

    def pytest_configure(self):
        # The same examples as in the default run, but a failure need not be shrunk.
        phases = [Phase.explicit, Phase.generate]
        settings.register_profile("mutation", settings.get_profile("quick"), phases=phases)
        settings.load_profile("mutation")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            self.failed, call.excinfo = True, None  # Nobody reads the traceback.
        self.seconds[item] += call.duration
        return (yield)

    def passes(self, item):
        self.item, self.failed = item, False
        self.trials.clear()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return not self.failed

    def watch(self, candidates, rule, *args, **options):
        share = rule(*args, **options)
        if (
            self.probing
            or self.trials[candidates[0]] > TRIALS
            or type(args[0]).__name__ == "Tensor"
        ):
            return share
        self.trials[candidates[0]] += 1
        self.reached.update(candidates)
        self.probing = True
        for mutant in candidates:
            if self.item not in self.exposing[mutant]:
                try:
                    differs = not same(
                        share, FAULTS[mutant.fault](mutant.op, rule, *args, **options)
                    )
                except Exception:
                    differs = True
                if differs:
                    self.exposing[mutant][self.item] = None
        self.probing = False
        return share

    def pytest_runtestloop(self, session):
        by_rule = collections.defaultdict(list)
        for mutant in self.mutants:
            by_rule[mutant.op, mutant.position].append(mutant)
        with pytest.MonkeyPatch.context() as patch:
            for (op, position), candidates in by_rule.items():
                replace_rule(patch, op, position, functools.partial(self.watch, candidates))
            self.broken = [item for item in session.items if not self.passes(item)]
        cost, sound = dict(self.seconds), set()
        for mutant in self.mutants:
            if mutant in self.reached and not self.exposing[mutant]:
                self.harmless.append(mutant)
                continue
            tests = sorted((t for t in self.exposing[mutant] if t not in self.broken), key=cost.get)
            with pytest.MonkeyPatch.context() as patch:
                plant(patch, mutant)
                catcher = next((test for test in tests if not self.passes(test)), None)
            # The failure counts only if the test passes again once the fault is gone.
            if catcher is not None and catcher not in sound and self.passes(catcher):
                sound.add(catcher)
            (self.caught if catcher in sound else self.survived).append(mutant)
        return True


def main(names):
    importlib.import_module("tests.conftest")
    run = MutationRun(names)
    quiet = ["--assert=plain", "-p", "no:terminal", "-p", "no:cacheprovider"]
    pytest.main([*SUITE, *quiet], plugins=[run])
    for label, items in [
        ("fails without any fault", [item.nodeid for item in run.broken]),
        ("changes no result", run.harmless),
        ("SURVIVED", run.survived),
    ]:
        for item in items:
            print(f"{label}: {item}")
    rules = {(mutant.op, mutant.position) for mutant in run.mutants}
    print(
        f"{len(run.mutants)} faults in {len(rules)} rules: {len(run.harmless)} change no result, "
        f"{len(run.caught)} caught, {len(run.survived)} survived"
    )
    return int(bool(run.survived or run.broken or not run.caught))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
