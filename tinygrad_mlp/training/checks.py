"""What `fit` makes sure of before the first step."""

from typing import Any

from ..nn.module import Module, method_of
from ..optim.optimizer import Optimizer, parameters_of
from ..support.usage import warn
from .evaluation import Evaluation, Loss
from .inputs import Samples


def check_parts(model: Any, loss: Any, optimizer: Any, scheduler: Any, on_epoch: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be an nn.Module, not a {type(model).__name__}.")
    if not callable(loss) or isinstance(loss, type):
        raise TypeError(
            f"loss must be a function such as F.mse_loss or nn.MSELoss(), not {loss!r}."
        )
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be one such as optim.Adam(model.parameters()), not {optimizer!r}."
        )
    trained = set(method_of(model, "parameters")()).intersection(parameters_of(optimizer))
    if not any(parameter.requires_grad for parameter in trained):
        raise ValueError(
            "the optimiser holds no trainable parameter of this model. Build it from this model's "
            "parameters(), and leave some of them unfrozen."
        )
    _check_coverage(model, optimizer)
    if on_epoch is not None and not callable(on_epoch):
        raise TypeError(f"on_epoch must be a function of the history, not {on_epoch!r}.")
    if scheduler is not None and getattr(scheduler, "optimizer", None) is not optimizer:
        raise ValueError("scheduler must be a schedule that was made for this optimiser.")


def _check_coverage(model: Module, optimizer: Optimizer) -> None:
    held = set(parameters_of(optimizer))
    lacking = [name for name, p in model.named_parameters() if p.requires_grad and p not in held]
    if lacking:
        more = f" and {len(lacking) - 3} more" * (len(lacking) > 3)
        warn(
            f"the optimiser lacks the trainable parameter(s) {', '.join(lacking[:3])}{more}, which "
            "will never move. If a layer was added or replaced, make the optimiser again. If they "
            "are meant to stay, freeze them with .requires_grad_(False)."
        )


def check_rate(optimizer: Optimizer) -> None:
    """A schedule that is given to `fit` does this itself."""
    if all(group.get("lr") == 0 and group.get("initial_lr") for group in optimizer.param_groups):
        warn(
            "an earlier schedule has lowered the learning rate to 0, so nothing will be learned. "
            'Set "lr" in optimizer.param_groups again, or make a new optimiser.'
        )


def try_validation(model: Module, samples: Samples, held_out: Samples, loss: Loss) -> None:
    """Rows of another shape may be meant, as longer sequences are. If not, say so at once."""
    if (held_out.x.shape[1:], held_out.y.shape[1:]) == (samples.x.shape[1:], samples.y.shape[1:]):
        return
    try:
        Evaluation(
            model, held_out._replace(rows=held_out.rows[:2]), loss, {}, 2, reports_loss=True
        )()
    except ValueError as error:
        raise ValueError(
            f"validation x and y have shapes {held_out.x.shape} and {held_out.y.shape}, and their "
            f"rows are not shaped like the training rows: {error}"
        ) from error
