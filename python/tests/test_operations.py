"""Every operation on NumPy arrays, against NumPy."""

import unittest
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal
from quadriga import WHOLE_AXIS, Device, Scheme
from support import (
    COLS,
    ROWS,
    assert_near,
    ids,
    make_weights,
    normal,
    on_each_backend,
    rms_norm,
    silu,
)


def turn_halves(x: Any, positions: Any) -> Any:
    half = x.shape[-1] // 2
    angles = positions[:, None, None] * 10000.0 ** (-np.arange(half) / half)
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], -1)


class Projections(unittest.TestCase):
    @on_each_backend
    def test_matmul_with_norm_bias_and_residual(self, device: Device) -> None:
        weights, matrix = make_weights(device)
        x, gain, bias = normal(2, 3, COLS), normal(COLS), normal(ROWS)
        expected = rms_norm(x, gain, 0.5) @ matrix.T + bias
        y = device.matmul(x, weights, norm=gain, eps=0.5, bias=bias)
        self.assertIsInstance(y, np.ndarray)
        assert_near(y, expected)
        self.assertIs(device.matmul(x, weights, out=y, accumulate=True), y)
        assert_near(y, expected + x @ matrix.T)
        assert_near(device.matmul(x[0, 0], weights, precision="float"), matrix @ x[0, 0], 2e-3)
        self.assertEqual(device.matmul(x, weights, dtype="f16").dtype, np.float16)
        self.assertEqual(device.matmul(x[:0], weights).shape, (0, 3, ROWS))

    @on_each_backend
    def test_group_writes_parts_of_one_array(self, device: Device) -> None:
        (first, a), (second, b) = make_weights(device), make_weights(device, rows=16)
        x, bias, both = normal(3, COLS), normal(16), np.zeros((3, ROWS + 16), np.float32)
        parts = [both[:, :ROWS], both[:, ROWS:]]
        device.matmul_group(x, [first, second], bias=[None, bias], out=parts)
        assert_near(both, np.hstack([x @ a.T, x @ b.T + bias]))
        (alone,) = device.matmul_group(x, [first])
        assert_near(alone, x @ a.T)

    @on_each_backend
    def test_gated(self, device: Device) -> None:
        (gate, g), (up, u) = make_weights(device), make_weights(device, seed=1)
        x, gain = normal(3, COLS), normal(COLS)
        h = rms_norm(x, gain)
        assert_near(device.gated(x, gate, up, norm=gain), silu(h @ g.T) * (h @ u.T))
        relu = device.gated(x, gate, up, activation="relu")
        assert_near(relu, np.maximum(x @ g.T, 0) * (x @ u.T))

    @on_each_backend
    def test_q8_1_input(self, device: Device) -> None:
        weights, matrix = make_weights(device)
        x = normal(3, COLS)
        assert_near(device.matmul(device.encode(x, "q8_1"), weights, x_type="q8_1"), x @ matrix.T)

    @on_each_backend
    def test_float_weights(self, device: Device) -> None:
        x, matrix = normal(3, COLS), normal(ROWS, COLS)
        resident = device.buffer(matrix.T)
        for weights in (
            device.weights(matrix),
            device.weights(matrix.T, transposed=True),
            device.weights(matrix.tobytes(), "f32", ROWS, COLS),
            device.weights_in_place(resident, transposed=True),
        ):
            assert_near(device.matmul(x, weights), x @ matrix.T, 2e-3)

    @on_each_backend
    def test_buffers_chain(self, device: Device) -> None:
        weights, matrix = make_weights(device)
        x = normal(3, COLS)
        y = device.matmul(device.norm(device.buffer(x)), weights)
        self.assertEqual((y.shape, y.dtype), ((3, ROWS), "float32"))
        assert_near(y.read(), rms_norm(x) @ matrix.T)


class Quantizers(unittest.TestCase):
    @on_each_backend
    def test_q8_0_blocks(self, device: Device) -> None:
        x = normal(4, 64)
        blocks = device.encode(x, "q8_0")
        fields = blocks.view([("scale", "<f2"), ("codes", "i1", 32)])
        values = (fields["scale"][..., None].astype(np.float32) * fields["codes"]).reshape(x.shape)
        assert_near(values, x, 0.005)
        assert_array_equal(device.decode(blocks, "q8_0"), values)

    @on_each_backend
    def test_int4(self, device: Device) -> None:
        matrix, x = normal(ROWS, 63), normal(3, 63)
        nibbles, scales = device.encode_int4(matrix)
        codes = np.stack([nibbles & 15, nibbles >> 4], 1).reshape(64, ROWS).astype(np.float32)
        values = ((codes - 8) * np.repeat(scales, 32, 0))[:63].T
        assert_near(values, matrix, 0.13)
        assert_array_equal(device.decode(nibbles, "int4", scales=scales, cols=63), values)
        weights = device.weights(nibbles, "int4", ROWS, 63, scales=scales)
        assert_near(device.matmul(x, weights), x @ values.T)
        self.assertEqual(weights.read(), (nibbles.tobytes(), scales.tobytes(), b""))

    @on_each_backend
    def test_int8_rows(self, device: Device) -> None:
        matrix, x = normal(ROWS, COLS), normal(3, COLS)
        codes, scales = device.quantize(matrix, "int8_rows")
        assert_near(scales, np.abs(matrix).max(1, keepdims=True) / 127, 1e-6)
        assert_array_equal(codes, np.rint(matrix / scales))
        scheme = Scheme("q8s", (WHOLE_AXIS,), store="native")
        assert_array_equal(device.dequantize(codes, scales, matrix.shape, scheme), codes * scales)
        assert_array_equal(device.quantize(matrix, scheme, given_scales=2 * scales)[1], 2 * scales)
        weights = device.weights(codes, "symmetric", ROWS, COLS, scales=scales, scheme=scheme)
        assert_near(device.matmul(x, weights), x @ (codes * scales).T)

    @on_each_backend
    def test_e4m3_blocks(self, device: Device) -> None:
        x = normal(4, 64)
        codes, scales = device.quantize(x, value="e4m3", block=(1, 32), scale_type="f32")
        self.assertEqual((codes.shape, scales.shape), ((4, 16), (4, 2)))
        values = device.dequantize(codes, scales, x.shape, value="e4m3", block=(1, 32))
        np.testing.assert_allclose(values, x, rtol=1 / 16, atol=1e-4)


class Layers(unittest.TestCase):
    @on_each_backend
    def test_norm_of_heads_in_place(self, device: Device) -> None:
        x, gain = normal(3, 64), normal(16)
        expected = rms_norm(x.reshape(3, 4, 16), gain).reshape(3, 64)
        device.norm(x, gain, heads=4, out=x)
        assert_near(x, expected, 1e-5)

    @on_each_backend
    def test_elementwise(self, device: Device) -> None:
        x, other = normal(3, 40), normal(3, 40, seed=1)
        assert_array_equal(device.add(x, other), x + other)
        assert_array_equal(device.multiply(x, other), x * other)
        assert_near(device.activate(x, other), silu(x) * other, 1e-5)
        assert_near(device.activate(x, activation="gelu_quick"), silu(1.702 * x) / 1.702, 1e-5)

    @on_each_backend
    def test_embed(self, device: Device) -> None:
        weights, matrix = make_weights(device)
        tokens = ids([5, 0], [47, 5])
        assert_near(device.embed(tokens, weights), matrix[tokens], 1e-6)

    @on_each_backend
    def test_rope_in_place(self, device: Device) -> None:
        heads, positions = normal(3, 6, 16), ids(0, 7, 100)
        expected = turn_halves(heads, positions)
        rotation = device.rotation(16, pairing="halves", factors=np.ones(8, np.float32))
        device.rope(rotation, positions, q=heads[:, :4], k=heads[:, 4:])
        assert_near(heads, expected, 1e-5)

    @on_each_backend
    def test_attention_over_a_cache(self, device: Device) -> None:
        q, k, v = normal(5, 4, 16), normal(5, 2, 16), normal(5, 2, 16, seed=1)
        positions, sequences = ids(0, 1, 2, 3, 4), ids(1, 1, 1, 1, 1)
        turned = turn_halves(k, positions)
        scores = np.einsum("qhd,khd->hqk", turn_halves(q, positions), turned.repeat(2, 1)) / 4
        shares = np.tril(np.exp(scores))
        expected = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), v.repeat(2, 1))

        empty = np.zeros((2, 2, 8, 16), np.float16)
        cache = device.buffer(empty), device.buffer(empty)
        rotation = device.rotation(16, pairing="halves")
        device.rope(rotation, positions, q=q, k=k, v=v, cache=cache, sequences=sequences)
        assert_near(cache[0].read()[1, :, :5], turned.swapaxes(0, 1), 1e-3)
        assert_near(device.attention(q, cache, positions, sequences=sequences), expected, 5e-3)

    @on_each_backend
    def test_sample(self, device: Device) -> None:
        logits = normal(3, 500)
        best = logits.argmax(1)
        assert_array_equal(device.sample(logits), best)
        self.assertEqual(device.sample(logits[0]), best[0])
        drawn = {int(device.sample(logits[0], temperature=9, top_k=2, seed=s)) for s in range(32)}
        self.assertEqual(drawn, set(logits[0].argsort()[-2:]))

        positions, history = ids(0, 0, 0), np.stack([best, best], 1).astype(np.int32)
        chosen = device.sample(
            logits, penalty=100, history=history, positions=positions, advances=True
        )
        assert_array_equal(chosen, logits.argsort(1)[:, -2])
        assert_array_equal(positions, 1)
        assert_array_equal(history[:, 1], chosen)
