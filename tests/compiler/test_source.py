"""The program that one can read, and what the optimisations did to it."""

import ast
import re
from pathlib import Path

import numpy as np

import tinygrad_mlp as tg
from tests.compiler.twins import Twins, assert_close, batch
from tinygrad_mlp import Tensor, nn, optim
from tinygrad_mlp.nn import functional as F


def source_of(f, *args):
    compiled = tg.jit(f)
    compiled(*args)
    return compiled.source


def test_a_step_is_a_straight_line_with_names_and_phases(jit):
    twins = Twins(jit, nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1)))
    twins.step(*batch())
    source = twins.compiled.step.source
    marks = [source.index(f"# {phase}") for phase in ("forward", "backward", "update")]
    assert marks == sorted(marks)
    assert "new_model_0_weight = model_0_weight - lr * grad_model_0_weight" in source
    assert "Tensor" not in source
    assert not any(isinstance(node, ast.For | ast.While) for node in ast.walk(ast.parse(source)))


def test_the_docs_show_todays_program(capsys):
    page = (Path(__file__).parents[2] / "docs" / "jit.md").read_text("utf-8")
    code, shown = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    exec(code, {})
    assert shown in capsys.readouterr().out


def test_the_source_runs_by_itself():
    f, x = tg.grad(lambda x: np.sum(np.tanh(x) ** 2)), np.array([0.5, -1.0])
    namespace = {"np": np, "has_nan": lambda a: np.isnan(a).any()}
    exec(source_of(f, x), namespace)
    assert_close(namespace["lambda1"](2 * x)[0], f(2 * x))


def test_dead_code_goes_repeats_are_shared_and_constants_folded():
    def f(x):
        np.cos(x)
        return np.sin(x) + np.sin(x) * np.exp(Tensor([1.0, 2.0]))

    source = source_of(f, Tensor([1.0, 2.0]))
    assert [source.count(f"np.{name}(") for name in ("cos", "sin", "exp")] == [0, 1, 0]


def test_a_long_chain_reuses_two_buffers():
    def f(x):
        for _ in range(10):
            x = np.tanh(x @ x)
        return x.sum()

    assert source_of(f, np.eye(50)).count("np.empty") == 2


def test_names_stay_names(jit):
    names = ["x); import os #", "lambda", "np", "a\nb", "权重", "1"]
    weights = [Tensor(float(i), requires_grad=True, name=name) for i, name in enumerate(names)]
    op = tg.primitive(np.negative, lambda grad, out, x: -grad, name="'); raise #\n")
    compiled = jit(lambda **named: op(sum(weights)) + named["a b\n"])
    for x in (1.0, 2.0):
        assert compiled(**{"a b\n": np.array(x)}).item() == x - 15
    statements = ast.walk(ast.parse(compiled.source))
    assert not any(isinstance(node, ast.Import | ast.Raise) for node in statements)


def test_an_mlp_is_one_native_call_and_what_is_not_is_reported():
    def native(f):
        return tg.jit(f, backend="native")

    twins = Twins(native, nn.MLP([8, 64, 3]), optim.Adam, F.cross_entropy)
    twins.step(batch(32, 8)[0], np.arange(32) % 3)
    assert twins.compiled.step.numpy_ops == []

    compiled = native(lambda x: np.linalg.pinv(x + 1) * 2)
    assert_close(compiled(np.eye(2)), np.linalg.pinv(np.eye(2) + 1) * 2)
    assert compiled.numpy_ops == ["pinv → float64 (2, 2)"]
