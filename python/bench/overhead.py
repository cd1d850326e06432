"""python overhead.py [DEVICE] prints what a fused projection costs more from Python than from C.

The library's own share is that of a call on Buffers, less the same call on an empty batch, which
does all of the binding's work and none of the library's.
"""

import importlib.util
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import quadriga

ROWS, COLS = 16, 256
BURST = 100  # few enough launches that a GPU's queue never fills
REPEATS = 300


def best_microseconds(device: quadriga.Device, call: Callable[[], object]) -> float:
    best = float("inf")
    for _ in range(REPEATS):
        start = time.perf_counter()
        for _ in range(BURST):
            call()
        best = min(best, time.perf_counter() - start)
        device.finish()
    return best / BURST * 1e6


def main() -> None:
    device = quadriga.Device(sys.argv[1] if sys.argv[1:] else "cpu", threads=1)
    blocks = device.encode(np.ones((ROWS, COLS), np.float32), "q4_k")
    weights = device.weights(blocks, "q4_k", ROWS, COLS)

    def measure(place: Callable[[Any], Any], has_out: bool, batch: int = 1) -> float:
        x, gain, y = (place(np.ones(s, np.float32)) for s in [(batch, COLS), COLS, (batch, ROWS)])
        out = y if has_out else None
        return best_microseconds(device, lambda: device.matmul(x, weights, norm=gain, out=out))

    places: dict[str, Callable[[Any], Any]] = {"NumPy": np.asarray}
    if importlib.util.find_spec("torch"):
        import torch

        where = device.name if device.info.backend == "cuda" else "cpu"
        places[f"PyTorch, {where}"] = lambda array: torch.from_numpy(array).to(where)

    library = measure(device.buffer, True) - measure(device.buffer, True, batch=0)
    print(f"{device.name}, {device.info.description}: the library takes {library:.2f} us")
    for name, place in places.items():
        for has_out in (True, False):
            total = measure(place, has_out)
            label = f"{name}, {'out=' if has_out else 'new result'}"
            print(f"{label:30}{total:7.2f} us, {total - library:+6.2f}")


if __name__ == "__main__":
    main()
