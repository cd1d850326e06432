"""PyTorch tensors, on the CPU and on CUDA."""

import unittest
from typing import Any

import torch
from quadriga import Device, InvalidError
from quadriga.nn import Linear
from support import (
    COLS,
    ROWS,
    assert_near,
    make_weights,
    normal,
    on_each_backend,
    open_backend,
    rms_norm,
    silu,
)


def to_numpy(tensor: Any) -> Any:
    return tensor.detach().float().cpu().numpy()


class TensorCase(unittest.TestCase):
    place = "cpu"

    def setUp(self) -> None:
        self.device = open_backend(self.place)
        self.weights, self.matrix = make_weights(self.device)

    def tensor(self, *shape: int, seed: int = 0) -> Any:
        return torch.from_numpy(normal(*shape, seed=seed)).to(self.place)

    def assert_product(self, y: Any, x: Any) -> None:
        assert_near(to_numpy(y), to_numpy(x) @ self.matrix.T)


class Tensors(TensorCase):
    def test_each_float_dtype(self) -> None:
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            x, gain = self.tensor(2, 3, COLS).to(dtype), self.tensor(COLS).to(dtype)
            y = self.device.matmul(x, self.weights, norm=torch.nn.Parameter(gain))
            self.assertEqual((type(y), y.dtype, y.device), (torch.Tensor, dtype, x.device))
            assert_near(to_numpy(y), rms_norm(to_numpy(x), to_numpy(gain)) @ self.matrix.T)

    def test_nothing_is_copied(self) -> None:
        x, matrix = self.tensor(2, COLS), self.tensor(ROWS, COLS).bfloat16()
        weights = self.device.weights_in_place(matrix)
        matrix.neg_()
        assert_near(to_numpy(self.device.matmul(x, weights)), to_numpy(x) @ to_numpy(matrix).T)
        with self.assertRaisesRegex(InvalidError, "y overlaps x"):
            self.device.matmul(x, self.weights, out=x[:, :ROWS])

    def test_weights_in_place_survive_a_module_changing_dtype(self) -> None:
        x, linear = self.tensor(2, COLS), torch.nn.Linear(COLS, 1024, bias=False).to(self.place)
        weights, expected = self.device.weights_in_place(linear.weight), to_numpy(linear(x))
        linear.half()
        torch.zeros(1024, COLS, device=self.place)  # would take over freed memory
        assert_near(to_numpy(self.device.matmul(x, weights)), expected, 2e-3)

    def test_views(self) -> None:
        wide, out = self.tensor(4, 2 * COLS), torch.zeros(4, ROWS + 3, device=self.place)
        for x in (wide[:, COLS:], wide[:, ::2], wide[0, :COLS].expand(4, COLS)):
            self.device.matmul(x, self.weights, out=out[:, 3:])
            self.assert_product(out[:, 3:], x)
            self.assertFalse(out[:, :3].any())
        self.assertEqual(self.device.matmul(wide[:0, :COLS], self.weights).shape, (0, ROWS))

    def test_results_of_other_dtypes(self) -> None:
        x = self.tensor(4, 64)
        self.assertEqual(self.device.sample(x).tolist(), x.argmax(1).tolist())
        codes, scales = self.device.quantize(x, block=(32,), scale_type="bf16")
        self.assertEqual((codes.dtype, scales.dtype), (torch.int32, torch.bfloat16))
        values = self.device.dequantize(codes, scales, x.shape, block=(32,), scale_type="bf16")
        assert_near(to_numpy(values), to_numpy(x))

    def test_linear(self) -> None:
        torch.manual_seed(0)
        x = self.tensor(2, 5, COLS)
        linear = torch.nn.Linear(COLS, ROWS).to(self.place)
        for type, tolerance in [(None, 2e-3), ("bf16", 0.02), ("q8_0", 0.02), ("int4", 0.15)]:
            with self.subTest(type), torch.inference_mode():
                model = torch.nn.Sequential(Linear.from_linear(self.device, linear, type))
                assert_near(to_numpy(model(x)), to_numpy(linear(x)), tolerance)


class HostTensors(unittest.TestCase):
    @on_each_backend
    def test_they_reach_any_device(self, device: Device) -> None:
        weights, matrix = make_weights(device)
        x = torch.from_numpy(normal(3, COLS)).bfloat16()
        assert_near(to_numpy(device.matmul(x, weights)), to_numpy(x) @ matrix.T)
        self.assertTrue(torch.equal(device.buffer(x).read(torch.empty_like(x)), x))


needs_cuda = unittest.skipUnless(torch.cuda.is_available(), "PyTorch has no CUDA device")


@needs_cuda
class CudaTensors(Tensors):
    place = "cuda"


@needs_cuda
class CudaStreams(TensorCase):
    place = "cuda"

    def test_wrong_places(self) -> None:
        x = self.tensor(2, COLS)
        with self.assertRaisesRegex(InvalidError, "x is on cuda:0"):
            open_backend("cpu").norm(x)
        with self.assertRaisesRegex(InvalidError, "x is a CUDA tensor, and norm is not"):
            self.device.matmul(x, self.weights, norm=normal(COLS))

    def test_a_side_stream_orders_the_call(self) -> None:
        x, late, big = self.tensor(2, COLS), self.tensor(2, COLS, seed=1), self.tensor(4096, 4096)
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(2):  # the first round compiles and allocates, which takes long
                torch.cuda.synchronize()
                x.zero_()
                for _ in range(20):  # on another stream, the call would overtake these
                    big @ big
                x.copy_(late)
                y = self.device.matmul(x, self.weights).clone()
            self.assert_product(y, late)

    def test_a_graph_captures_first_calls(self) -> None:
        device = Device("cuda")
        (gate, g), (up, u) = make_weights(device), make_weights(device, seed=1)
        x, gain = self.tensor(4, COLS).bfloat16(), self.tensor(COLS)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = device.gated(x * 2, gate, up, norm=gain) + 1
        for seed in (1, 2):
            x.copy_(self.tensor(4, COLS, seed=seed))
            graph.replay()
            h = rms_norm(to_numpy(x), to_numpy(gain))
            assert_near(to_numpy(y), silu(h @ g.T) * (h @ u.T) + 1, 0.03)

    def test_a_graph_captures_linear(self) -> None:
        linear, x = Linear(self.device, self.weights), self.tensor(1, COLS).half()
        linear(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = linear(x)
        x.copy_(self.tensor(1, COLS, seed=1))
        graph.replay()
        self.assert_product(y, x)
