"""Devices, inputs and references that the tests share."""

import functools
import os
import unittest
from collections.abc import Callable
from typing import Any

import numpy as np
import quadriga

ROWS, COLS = 48, 256


@functools.cache
def open_backend(backend: str) -> quadriga.Device:
    """An absent backend skips, unless QUADRIGA_REQUIRE names it."""
    try:
        return quadriga.Device(backend)
    except quadriga.UnavailableError as error:
        if backend in os.environ.get("QUADRIGA_REQUIRE", "").split(","):
            raise
        raise unittest.SkipTest(str(error)) from None


def on_each_backend(test: Callable[[Any, quadriga.Device], None]) -> Callable[[Any], None]:
    def run(self: unittest.TestCase) -> None:
        for backend in ("cpu", "cuda", "vulkan", "opencl"):
            with self.subTest(backend):
                test(self, open_backend(backend))

    return run


def normal(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def ids(*values: Any) -> Any:
    return np.array(values, np.int32)


def make_weights(
    device: quadriga.Device, type: str = "q4_k", rows: int = ROWS, seed: int = 0
) -> tuple[quadriga.Weights, Any]:
    """Weights, and the matrix that they stand for."""
    cpu = open_backend("cpu")
    blocks = cpu.encode(normal(rows, COLS, seed=seed) / COLS**0.5, type)
    return device.weights(blocks, type, rows, COLS), cpu.decode(blocks, type)


def rms_norm(x: Any, gain: Any = 1, eps: float = 1e-6) -> Any:
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps) * gain


def silu(x: Any) -> Any:
    return x / (1 + np.exp(-x))


def assert_near(actual: Any, expected: Any, tolerance: float = 0.02) -> None:
    """Within a share of the largest magnitude. The default allows for int8 activations."""
    assert actual.shape == expected.shape, (actual.shape, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
