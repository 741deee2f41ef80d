"""Our own error."""


class NotDifferentiableError(TypeError):
    """A recorded Tensor reached code that would lose its gradient."""
