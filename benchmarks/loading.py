"""A DataLoader's time for a batch, beside PyTorch's: `python -m benchmarks.loading`."""

import timeit
from typing import Any

import numpy as np

import tinygrad_mlp.torch as ours

ROWS = 20_000
CASES = [(32, 20), (64, 784)]  # Batch size and features.


def per_batch(library: Any, size: int, features: int, by_row: bool) -> float:
    data = library.utils.data
    x, y = np.ones((ROWS, features), np.float32), np.arange(ROWS)
    dataset = data.TensorDataset(library.tensor(x), library.tensor(y))
    collate = (lambda samples: data.default_collate(samples)) if by_row else None
    loader = data.DataLoader(dataset, size, shuffle=True, collate_fn=collate)
    return min(timeit.repeat(lambda: sum(1 for _ in loader), number=1, repeat=7)) / len(loader)


def main() -> None:
    import torch

    torch.set_num_threads(1)
    print("| Batch, in µs | Whole | Row by row | PyTorch |\n|---|---:|---:|---:|")
    for case in CASES:
        runs = [(ours, False), (ours, True), (torch, False)]
        times = [f"{1e6 * per_batch(library, *case, by_row):.0f}" for library, by_row in runs]
        print(f"| {case[0]} × {case[1]} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
