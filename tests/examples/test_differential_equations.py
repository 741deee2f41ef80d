import re

import numpy as np
import pytest

from tests.examples.scripts import figure, is_drawn, load, run


@pytest.mark.slow
def test_predator_prey(tmp_path):
    output = run("predator_prey", tmp_path)
    for name, true in load("predator_prey")["TRUTH"].items():
        fits = np.array(re.findall(rf" {name}: (\S+)", output), float)
        assert fits == pytest.approx([fits[-1]] * 4, rel=2e-3)  # Ours twice, and SciPy's two.
        assert fits[0] == pytest.approx(true, rel=0.25)
    assert is_drawn(tmp_path / "out/predator_prey.png")


@pytest.mark.slow
def test_neural_ode(tmp_path):
    output = run("neural_ode", tmp_path)
    # Over eight seeds, the worst are 0.071 and 0.40.
    assert figure(output, "relative error of dy/dt") < 0.1
    assert figure(output, "largest error of y") < 0.6
    assert is_drawn(tmp_path / "out/neural_ode.png")
