"""Pictures of graphs, models and training. Rendering and plots need the `viz` extra."""

from .computations import draw, draw_model
from .drawing import Drawing
from .exploring import explore
from .network import draw_network
from .plots import plot_activations, plot_decision_boundary, plot_gradients, plot_loss
from .steps import Step, Steps
from .symbolic.formulas import formula
from .watching.findings import Finding
from .watching.run import Run, watch

__all__ = [
    "Drawing",
    "Finding",
    "Run",
    "Step",
    "Steps",
    "draw",
    "draw_model",
    "draw_network",
    "explore",
    "formula",
    "plot_activations",
    "plot_decision_boundary",
    "plot_gradients",
    "plot_loss",
    "watch",
]
