"""Gathering ops into kernels, so that a chain of them is one pass over memory."""

import collections
from collections.abc import Sequence

from .loops import Check, Fallback, InnerLoop, Kernel, Op, Step, Storage, View

_LARGEST_KERNEL = 48  # In ops. Beyond that, a loop runs out of registers and compiles slowly.


def fuse(steps: Sequence[Op | InnerLoop | Check | Fallback]) -> list[Step]:
    fused: list[Step] = []
    last_write: dict[Storage, int] = {}
    last_read: dict[Storage, int] = {}
    barrier = 0  # No op moves ahead of a check, which may be what makes its index safe.
    for step in steps:
        position = len(fused)
        if not isinstance(step, Op):
            fused.append(step)
            barrier = barrier if isinstance(step, InnerLoop) else position + 1
        else:
            producers = {last_write.get(view.storage, -1) for view in step.reads}
            target = step.out.storage
            earliest = max(barrier, *producers, last_write.get(target, 0), last_read.get(target, 0))
            # Join the kernel that makes an operand or else the latest one: not just any before it,
            # which would keep the result in memory for longer.
            candidates = [earliest] * (earliest in producers) + [position - 1, position - 2]
            position = next(
                (i for i in candidates if earliest <= i < len(fused) and _fits(fused[i], step)),
                position,
            )
            if position == len(fused):
                fused.append(Kernel(step.out.shape))
            kernel = fused[position]
            assert isinstance(kernel, Kernel)
            kernel.ops.append(step)
        for view in step.reads:
            last_read[view.storage] = max(last_read.get(view.storage, 0), position)
        for view in step.writes:
            last_write[view.storage] = position
    _keep_in_registers(fused)
    return [step for step in fused if not isinstance(step, Kernel) or step.writes]


def _fits(kernel: Step, op: Op) -> bool:
    if not isinstance(kernel, Kernel) or kernel.shape != op.out.shape:
        return False
    return len(kernel.ops) < _LARGEST_KERNEL and not any(
        _clash(writer, user) for other in kernel.ops for writer, user in ((op, other), (other, op))
    )


def _clash(writer: Op, user: Op) -> bool:
    """Whether `user` touches what `writer` writes at any point of the loop but the same one."""
    views = [view for view in (*user.reads, user.out) if view.storage is writer.out.storage]
    if not views:
        return False
    is_irregular = writer.kind in ("reduce", "scatter") or (
        user.kind != "map" and (user.ins[0] if user.kind == "gather" else user.out) in views
    )
    return is_irregular or any(view != writer.out for view in views)


def _keep_in_registers(steps: Sequence[Step]) -> None:
    """Work out what each kernel loads and stores. What only it reads, it does not store."""
    for kernel in steps:
        if isinstance(kernel, Kernel):
            made: set[View] = set()
            for op in kernel.ops:
                kernel.reads += [v for v in op.reads if v not in made and v not in kernel.reads]
                made.add(op.out)
    loaded = collections.Counter(view.storage for step in steps for view in step.reads)
    for kernel in steps:
        if isinstance(kernel, Kernel):
            outs = dict.fromkeys(op.out for op in kernel.ops)
            kernel.writes = [v for v in outs if v.storage.external or loaded[v.storage]]
