"""A feed-forward block over two torch.distributed ranks, checked against the unsharded block.

Each rank takes half the rows of gate and up, and the matching columns of down. One all-reduce then
adds the partial results.
"""

import os
import tempfile

import quadriga
import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn

RANKS, BATCH, HIDDEN, INNER = 2, 4, 512, 1024
TYPE = "q4_k"  # a rank's columns of down must be whole blocks, here of 256


def feed_forward(device: quadriga.Device, share: int, shares: int) -> torch.Tensor:
    torch.manual_seed(0)  # every rank sees the same model and input
    x, gain = torch.randn(BATCH, HIDDEN), torch.rand(HIDDEN) + 0.5
    gate, up, down = (
        device.encode(torch.randn(rows, cols) / cols**0.5, TYPE)
        for rows, cols in [(INNER, HIDDEN), (INNER, HIDDEN), (HIDDEN, INNER)]
    )
    inner = INNER // shares
    my_gate = device.weights(gate.chunk(shares, dim=0)[share], TYPE, inner, HIDDEN)
    my_up = device.weights(up.chunk(shares, dim=0)[share], TYPE, inner, HIDDEN)
    my_down = device.weights(down.chunk(shares, dim=1)[share], TYPE, HIDDEN, inner)
    return device.matmul(device.gated(x, my_gate, my_up, norm=gain), my_down)


def run(rank: int, store: str) -> None:
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    with quadriga.Device("cpu", threads=1) as device:
        y = feed_forward(device, rank, RANKS)
        dist.all_reduce(y)
        whole = feed_forward(device, 0, 1)
    dist.destroy_process_group()
    torch.testing.assert_close(y, whole, rtol=0, atol=1e-5)
    print(f"rank {rank}: within {(y - whole).abs().max():.1e} of the unsharded result")


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        spawn(run, args=(os.path.join(folder, "store"),), nprocs=RANKS)
