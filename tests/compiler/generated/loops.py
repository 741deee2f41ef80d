"""The programs of `arrays` as the step of a `tg.scan`, through which a gradient then flows."""

from tests.compiler.generated import arrays

_LOOP = """
body = f

def f(x, y, t, i, k):
    def step(carry, row):
        results = body(carry[0], row, carry[1], i, k)
        return (np.flip(carry[0]), {next_tensor}), results

    rows = np.stack([y, np.flip(y), y, np.flip(y), y])
    carry, ys = tg.scan(step, (x, t), rows, reverse={reverse})
    recorded = [each for each in (*carry, *ys) if getattr(each, "requires_grad", False)]
    if recorded:
        sum(each.sum() for each in recorded).backward()
    return [np.ravel(each.detach() if isinstance(each, Tensor) else each) for each in (*carry, *ys)]
"""


def generate(pick):
    next_tensor = pick(["np.flip(carry[1])", "carry[1]", "w[0, 0] - carry[1]", "carry[1].detach()"])
    loop = _LOOP.format(next_tensor=next_tensor, reverse=pick([False, True]))
    return arrays.Program(arrays.generate(pick).source + loop)


outcome = arrays.outcome
