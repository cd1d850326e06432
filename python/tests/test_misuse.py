"""Awkward arguments give the right result or an exception, and objects outlive their users."""

import gc
import subprocess
import sys
import unittest
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import quadriga
from quadriga import Device, InvalidError
from support import (
    COLS,
    ROWS,
    assert_near,
    ids,
    make_weights,
    normal,
    on_each_backend,
    open_backend,
)


class Arguments(unittest.TestCase):
    @on_each_backend
    def test_any_layout_of_input(self, device: Device) -> None:
        weights, matrix = make_weights(device)
        wide = normal(4, 4, 2 * COLS)
        x = wide[..., :COLS]
        for view in (
            x,
            x[0, ::2],
            x[::-1],
            x[:, :3],
            x.swapaxes(0, 1),
            wide[..., ::2],
            np.asfortranarray(x[0]),
            np.broadcast_to(x[0, 0], (3, COLS)),
        ):
            assert_near(device.matmul(view, weights), view @ matrix.T)

    def test_refusals(self) -> None:
        device: Any = open_backend("cpu")
        w, _ = make_weights(device)
        foreign, _ = make_weights(Device("cpu"))
        x, y = normal(2, COLS), normal(2, ROWS)
        frozen = np.frombuffer(y.tobytes(), np.float32).reshape(y.shape)
        q, half = normal(1, 2, 16), np.zeros((1, 2, 4, 8), np.float16)
        refusals: dict[str, Callable[[], object]] = {
            r"x has shape \(2, 48\), and needs \(2, 256\)": lambda: device.matmul(y, w),
            "norm has shape": lambda: device.matmul(x, w, norm=normal(2 * COLS)),
            "out has shape": lambda: device.matmul(x, w, out=normal(3, ROWS)),
            "x has float64": lambda: device.matmul(x.astype(float), w),
            "unsupported dtype": lambda: device.matmul(x.astype(">f4"), w),
            "x cannot be of type i32": lambda: device.matmul(x.astype(np.int32), w),
            "out is read-only": lambda: device.matmul(x, w, out=frozen),
            "out is used in place": lambda: device.matmul(x, w, out=np.asfortranarray(y)),
            "y overlaps x": lambda: device.matmul(x, w, out=x[:, :ROWS]),
            "required to accumulate": lambda: device.matmul(x, w, accumulate=True),
            "no bfloat16": lambda: device.matmul(x, w, dtype="bf16"),
            "precision is 'q4'": lambda: device.matmul(x, w, precision="q4"),
            "eps is -1": lambda: device.matmul(x, w, eps=-1),
            "another device": lambda: device.matmul(x, foreign),
            "there are 9 weights": lambda: device.matmul_group(x, [w] * 9),
            "an entry for each": lambda: device.matmul_group(x, [w, w], out=[y]),
            "bytes is 3": lambda: device.weights(b"abc", "q4_k", 1, 256),
            "no type is named": lambda: device.weights(b"", "q9", 1, 256),
            "cannot be -1": lambda: device.weights(b"", "q4_k", -1, 256),
            "the type is bf16": lambda: device.weights(x.astype(np.float16), "bf16"),
            "scales has 1 bytes": lambda: device.weights(bytes(16), "int4", 1, 32, scales=b"a"),
            "needs a multiple of 32": lambda: device.encode(y, "q8_0"),
            "rows of 35 bytes": lambda: device.decode(np.zeros(35, np.uint8), "q8_0"),
            "pack them": lambda: device.quantize(x, value="q4s", store="native"),
            "codes has shape": lambda: device.dequantize(ids(1), normal(1), (64,)),
            "ids has int64": lambda: device.embed(np.arange(2), w),
            "5 heads do not divide": lambda: device.norm(x, heads=5),
            "keys has shape": lambda: device.attention(q, (half, half), ids(0)),
            "q or k is required": lambda: device.rope(None, ids(0)),
        }
        for message, call in refusals.items():
            with self.subTest(message), self.assertRaisesRegex(InvalidError, message):
                call()
        self.assertRaisesRegex(TypeError, "not list", device.matmul, [1.0], w)
        self.assertRaisesRegex(TypeError, "weights must be", device.matmul, x, x)
        self.assertRaises(TypeError, quadriga.Weights)
        self.assertRaises(quadriga.UnsupportedError, device.weights, b"", "q2_k", 1, 256)
        self.assertRaises(quadriga.UnavailableError, Device, "cpu:7")


class Lifetimes(unittest.TestCase):
    def test_objects_keep_their_device(self) -> None:
        x = normal(2, COLS)
        weights, buffer = Device("cpu").weights(x), Device("cpu").buffer(x)
        gc.collect()
        self.assertEqual(weights.read()[0], x.tobytes())
        np.testing.assert_array_equal(buffer.read(), x)

    @on_each_backend
    def test_use_after_close(self, shared: Device) -> None:
        x = normal(2, COLS)
        with Device(shared.name) as device:
            weights, buffer = device.weights(x), device.buffer(x)
        device.close()
        for call in (weights.read, buffer.read, device.finish, lambda: device.matmul(x, weights)):
            self.assertRaisesRegex(InvalidError, "closed", call)
        self.assertRaisesRegex(InvalidError, "another device", shared.norm, buffer)
        self.assertEqual((weights.type, weights.rows), ("f32", 2))

    def test_weights_in_place_hold_and_follow_their_array(self) -> None:
        device = open_backend("cpu")
        x, matrix = normal(COLS), normal(ROWS, COLS)
        weights, watched = device.weights_in_place(matrix), weakref.ref(matrix)
        matrix *= 2
        del matrix
        assert_near(device.matmul(x, weights), 2 * normal(ROWS, COLS) @ x, 1e-5)
        del weights
        self.assertIsNone(watched())

    def test_calls_keep_no_references(self) -> None:
        device = open_backend("cpu")
        weights, _ = make_weights(device)
        x = normal(2, COLS)
        before = sys.getrefcount(x), sys.getrefcount(weights)
        result = weakref.ref(device.matmul(x, weights))
        self.assertRaises(InvalidError, device.matmul, x, weights, out=x)
        self.assertIsNone(result())
        self.assertEqual((sys.getrefcount(x), sys.getrefcount(weights)), before)

    @on_each_backend
    def test_threads_share_a_device_until_it_closes(self, shared: Device) -> None:
        device = Device(shared.name)

        def work(seed: int) -> None:
            try:
                while True:
                    x = normal(4, 64, seed=seed)
                    np.testing.assert_array_equal(device.add(device.buffer(x), x).read(), x + x)
            except InvalidError as error:
                self.assertIn("closed", str(error))

        with ThreadPoolExecutor(3) as pool:
            workers = [pool.submit(work, seed) for seed in range(3)]
            with device:
                for _ in range(100):
                    np.testing.assert_array_equal(device.add(normal(8), -normal(8)), 0)
            for worker in workers:
                worker.result()


class Package(unittest.TestCase):
    def test_devices(self) -> None:
        self.assertIn("cpu", [info.backend for info in quadriga.devices()])
        self.assertIn("cuda", [info.backend for info in quadriga.devices(missing=True)])
        self.assertEqual(Device().name, quadriga.devices()[0].name)

    def test_numpy_users_never_import_torch(self) -> None:
        script = "import sys, numpy, quadriga; quadriga.Device('cpu').norm(numpy.ones(8, 'f'))"
        printed = subprocess.check_output(
            [sys.executable, "-c", f"{script}; print('torch' in sys.modules)"], text=True
        )
        self.assertEqual(printed, "False\n")
