import re

import pytest

from tests.examples.scripts import run


@pytest.mark.slow
def test_the_wrong_op_is_caught_shrunk_and_named(tmp_path):
    output = run("catch_a_wrong_gradient", tmp_path)
    assert "The wrong rule is that for input 0 of softplus" in output
    shrunk = float(re.search(r"x0 = np\.array\(([\d.]+)\)", output)[1])  # One number is left.
    assert 3 < shrunk <= 4
    assert "With the rule fixed" in output


def test_student_backprop(tmp_path):
    faulty, mended = run("student_backprop", tmp_path).split("\n\n")
    assert faulty.startswith("wrong gradient for input 0, key 'b2'")
    assert "Right: input 0, key 'W3'; input 0, key 'b3'." in faulty
    assert "the gradient is right" in mended and "key 'W1': 20 confirmed" in mended
