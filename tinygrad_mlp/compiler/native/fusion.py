"""Gathering ops into kernels, so that a chain of them is one pass over memory."""

import math
from collections.abc import Sequence

from .loops import Check, Fallback, Kernel, Op, Storage, Task, View

_LARGEST_KERNEL = 48  # In ops. Beyond that, a loop runs out of registers and compiles slowly.


def fuse(tasks: Sequence[Op | Task]) -> list[Task]:
    fused: list[Task] = []
    last_write: dict[Storage, int] = {}
    last_read: dict[Storage, int] = {}
    last_check = next((task for task in reversed(tasks) if isinstance(task, Check)), None)
    barrier = 0  # No op moves ahead of Python, nor of the last check, which updates must wait for.
    checked = 0  # A gather or scatter stays behind every check, as one of them guards its index.
    for task in tasks:
        position = len(fused)
        if not isinstance(task, Op):
            fused.append(task)
            checked = position + 1 if isinstance(task, Check) else checked
            barrier = position + 1 if isinstance(task, Fallback) or task is last_check else barrier
        else:
            sources = {last_write.get(view.storage, -1) for view in task.reads}
            target = task.out.storage
            earliest = max(barrier, *sources, last_write.get(target, 0), last_read.get(target, 0))
            if task.kind in ("gather", "scatter"):
                earliest = max(earliest, checked)
            else:
                task = _in_memory_order(task)
            # Try the kernel that makes an operand, then the last two tasks. Joining any other would
            # compute the result early, and so keep it in memory for longer, unless it is reduced.
            candidates = [earliest] * (earliest in sources)
            if task.kind == "reduce":
                candidates += [last_read.get(view.storage, -1) for view in task.reads]
            for candidate in [*candidates, position - 1, position - 2]:
                if earliest <= candidate < len(fused) and _try_to_join(fused[candidate], task):
                    position = candidate
                    break
            else:
                kernel = _postponed(fused, task, last_write, last_read)
                fused.append(kernel or Kernel(task.out.shape, [task]))
        for view in task.reads:
            last_read[view.storage] = max(last_read.get(view.storage, 0), position)
        for view in task.writes:
            last_write[view.storage] = position
    _keep_in_registers(fused)
    return [task for task in fused if not isinstance(task, Kernel) or task.writes]


def _postponed(
    fused: list[Task], op: Op, last_write: dict[Storage, int], last_read: dict[Storage, int]
) -> Kernel | None:
    """A kernel that makes an operand and that nothing has needed yet, taken out and with the op.

    Running it later is safe if no task since has touched its results or written to its operands.
    Checks and Python's calls list what they read and write too.
    """
    for at in {last_write[view.storage]: None for view in op.reads if view.storage in last_write}:
        kernel = fused[at]
        if not isinstance(kernel, Kernel):
            continue
        written = [each.out.storage for each in kernel.ops]
        touched = [storage for each in kernel.ops for storage in each.storages]
        is_free = all(last_write.get(x, at) <= at for x in touched)
        if (
            is_free
            and all(last_read.get(x, at) <= at for x in written)
            and _try_to_join(kernel, op)
        ):
            fused[at] = Kernel(kernel.shape)  # It writes nothing, and so is dropped.
            last_write.update(dict.fromkeys(written, len(fused)))
            last_read.update(dict.fromkeys(touched, len(fused)))
            return kernel
    return None


def _in_memory_order(op: Op) -> Op:
    """The same op with its axes in memory order, so that transposes do not prevent fusion."""
    axes = (op.out if op.kind == "map" else op.reads[0]).layout
    return op if axes == sorted(axes) else op.with_views(lambda view: view.transposed(axes))


def _try_to_join(kernel: Task, op: Op) -> bool:
    """Add an op to a kernel, if it can run in the same loops."""
    if not isinstance(kernel, Kernel) or len(kernel.ops) >= _LARGEST_KERNEL:
        return False
    shape = kernel.shape
    if math.prod(shape) != math.prod(op.out.shape):
        return False
    try:
        op = op if op.out.shape == shape else op.with_views(lambda view: view.reshaped(shape))
    except ValueError:
        return False
    for other in kernel.ops:
        if op.out.storage in other.storages and _conflicts(op, other):
            return False
        if other.out.storage in op.storages and _conflicts(other, op):
            return False
    kernel.ops.append(op)
    return True


def _conflicts(writer: Op, user: Op) -> bool:
    """Whether `user` may touch an element that `writer` writes in another iteration of the loop."""
    views = [view for view in (*user.reads, user.out) if view.storage is writer.out.storage]
    indexed = {"gather": user.ins[0], "scatter": user.out}.get(user.kind)
    if writer.kind in ("reduce", "scatter") or indexed in views:
        return True
    return any(view != writer.out and view.overlaps(writer.out) for view in views)


def _keep_in_registers(tasks: Sequence[Task]) -> None:
    """Work out what each kernel loads and stores. A result used only inside it is not stored."""
    for kernel in tasks:
        if isinstance(kernel, Kernel):
            known: set[View] = set()
            for op in kernel.ops:
                kernel.reads += [view for view in op.reads if view not in known]
                known.update(op.reads, op.writes)
    loaded = {view.storage for task in tasks for view in task.reads}

    def is_needed(op: Op) -> bool:
        storage = op.out.storage
        return op.kind == "reduce" or storage in loaded or storage.external or storage.dedicated

    for kernel in tasks:
        if isinstance(kernel, Kernel):
            kernel.writes = list(dict.fromkeys(op.out for op in kernel.ops if is_needed(op)))
