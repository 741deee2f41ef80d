"""Places in the arena, and which views share memory."""

import itertools

import numpy as np

from tinygrad_mlp.compiler.native.loops import Transpose, View
from tinygrad_mlp.compiler.native.memory import place_in_arena


def test_storages_that_are_live_at_once_do_not_overlap():
    random = np.random.default_rng(0)
    tasks, lives = [Transpose([], []) for _ in range(200)], {}
    for first in range(190):
        view, last = View.new((int(random.integers(1, 500)),), "f4"), first + random.integers(10)
        view.storage.dedicated = first % 50 == 49
        tasks[first].writes.append(view)
        tasks[last].reads.append(view)
        lives[view.storage] = range(200) if view.storage.dedicated else range(first, last + 1)
    size = place_in_arena(tasks)
    most_live = 0
    for position in range(200):
        blocks = sorted((x.start, x.start + 4 * x.size) for x in lives if position in lives[x])
        edges = [0, *itertools.chain(*blocks), size]
        assert edges == sorted(edges) and all(start % 64 == 0 for start, _ in blocks)
        most_live = max(most_live, sum(end - start for start, end in blocks))
    assert size < 2 * most_live


def test_gaps_are_joined_for_arrays_that_keep_growing():
    views = [View.new((64 * length,), "u1") for length in range(1, 500)]
    tasks = [Transpose([a], [b]) for a, b in itertools.pairwise(views)]
    assert place_in_arena(tasks) < 4 * views[-1].storage.size


def test_views_overlap_if_they_have_an_element_in_common():
    whole, numbers = View.new((4, 6), "f8"), np.arange(24).reshape(4, 6)
    indices = list(itertools.product([0, 3, slice(1, 3), slice(None, None, -2)], repeat=2))
    for a, b in itertools.product(indices, repeat=2):
        assert whole.at(*a).overlaps(whole.at(*b)) == np.isin(numbers[a], numbers[b]).any()
