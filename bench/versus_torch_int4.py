"""Times Quadriga's INT4 matmul and PyTorch's on the same GPU, one after the other.

Usage: python bench/versus_torch_int4.py [path to the quadriga command]

PyTorch is timed as `quadriga bench` times itself: a graph of calls, each on its own copy of the
weights, replayed, and the median taken.
"""

import json
import statistics
import subprocess
import sys
import time

import torch

SHAPES = [(4096, 4096), (4096, 14336)]
BATCHES = [1, 2, 4, 8, 16, 32, 64]
GROUP = 32
CHAIN_BYTES = 10**9


def time_torch(rows: int, cols: int) -> list[float]:
    """Microseconds for one call, at each batch."""
    nibbles = torch.randint(0, 256, (rows, cols // 2), dtype=torch.uint8, device="cuda")
    packed = torch.ops.aten._convert_weight_to_int4pack(nibbles, 8)
    scales = torch.rand(cols // GROUP, rows, 2, dtype=torch.bfloat16, device="cuda")
    copies = [(packed.clone(), scales.clone()) for _ in range(CHAIN_BYTES // nibbles.numel())]
    times = []
    for batch in BATCHES:
        x = torch.randn(batch, cols, dtype=torch.bfloat16, device="cuda")
        torch.ops.aten._weight_int4pack_mm(x, packed, GROUP, scales)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for weights, groups in copies:
                torch.ops.aten._weight_int4pack_mm(x, weights, GROUP, groups)
        replays = []
        for _ in range(9):
            start = time.perf_counter()
            graph.replay()
            torch.cuda.synchronize()
            replays.append(time.perf_counter() - start)
        times.append(1e6 * statistics.median(replays) / len(copies))
    return times


def time_ours(command: str, rows: int, cols: int) -> list[float]:
    options = ["--shape", f"{rows}x{cols}", "--batch", ",".join(map(str, BATCHES))]
    arguments = [command, "bench", "--json", "--device", "cuda:0", "--type", "int4", *options]
    results = json.loads(subprocess.check_output(arguments))["results"]
    return [result["microseconds"] for result in results]


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "build/quadriga"
    ratios: list[float] = []
    print(f"{torch.cuda.get_device_name()}: Quadriga / PyTorch {torch.__version__}, microseconds")
    for rows, cols in SHAPES:
        pairs = list(zip(time_ours(command, rows, cols), time_torch(rows, cols), strict=True))
        ratios += [theirs / ours for ours, theirs in pairs]
        print(f"| {rows}x{cols} |", *(f"{ours:.1f} / {theirs:.1f} |" for ours, theirs in pairs))
    print(f"Mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
