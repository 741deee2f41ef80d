"""A compiled function follows a setting by any route, or says that it runs uncompiled."""

import re

import pytest
from hypothesis import given, settings

import tinygrad_mlp as tg
from tests.compiler.generated.routes import HOLDERS, ROOTS, USES, VALUES
from tests.compiler.generated.settings import build, generate, outcome
from tests.compiler.generated.strategy import programs
from tinygrad_mlp.compiler.guarding.guards import Guards

UNGUARDABLE = {
    *("weak proxy", "global by name", "import by name", "text in memory", "queue"),
    *("generator", "generator's method", "Python's generator", "iterator"),
}


def single_route(name, read, writes):
    links, reads = [(HOLDERS | VALUES)[name]], [read]
    if name in HOLDERS:
        links, reads = [*links, VALUES["float"]], [read, "H"]
    return build(links, reads, ROOTS["global"], USES["directly"], [(0, each) for each in writes])


def check(name, read, writes):
    is_hidden = name in UNGUARDABLE or re.search(r"\b(eval|type)\(", read)
    expected = "uncompiled" if is_hidden else "compiled"
    assert outcome(single_route(name, read, writes), tg.jit) == expected


@pytest.mark.parametrize("name", HOLDERS | VALUES)
def test_each_route(name):
    link = (HOLDERS | VALUES)[name]
    check(name, link.reads[0], link.writes[:1] or [None])


@pytest.mark.slow
@pytest.mark.parametrize("name", HOLDERS | VALUES)
def test_each_way_to_read_and_change_each_route(name):
    link = (HOLDERS | VALUES)[name]
    for read in link.reads:
        for write in (*link.writes, None):
            check(name, read, [write])


@settings(max_examples=2 * settings().max_examples)
@given(programs(generate))
def test_chains_of_routes(jit, program):
    outcome(program, jit)


def test_a_missing_guard_is_noticed(monkeypatch):
    monkeypatch.setattr(Guards, "_condition", lambda *arguments: "True")
    with pytest.raises(AssertionError, match="Not equal"):
        outcome(single_route("dict", "H['w']", ["H['w'] = V"]), tg.jit)
