"""The operations. Methods only name their arguments: the extension and the library check them."""

from collections.abc import Sequence
from typing import Any

from . import _native
from ._native import Rotation, Weights
from ._owner import Owner
from ._types import (
    A,
    Activation,
    Array,
    Float,
    Precision,
    Preset,
    Q8Blocks,
    ScaleType,
    Scheme,
    Store,
    Value,
)

_DEFAULT_SCHEME = Scheme()
_NO_PAIR = (None, None)


def _choose_scheme(scheme: Scheme | Preset | None, *fields: Any) -> Any:
    if scheme is not None and fields != _DEFAULT_SCHEME:
        raise TypeError("give a scheme or its fields, not both")
    return fields if scheme is None else scheme


class Device(Owner):
    """A device, by name: "auto", "cpu", "cuda:0", "vulkan:0" or "opencl:0".

    A result is `out`, or else a new array of the first argument's kind, in `dtype` or else that
    argument's. Threads may share a device, and take turns on it.
    """

    def matmul(
        self,
        x: A,
        weights: Weights,
        *,
        norm: Array | None = None,
        eps: float = 1e-6,
        bias: Array | None = None,
        precision: Precision = "q8",
        x_type: Q8Blocks | None = None,
        dtype: Float | None = None,
        out: A | None = None,
        accumulate: bool = False,
    ) -> A:
        """h W^T + bias, where h is x or RMSNorm(x) * norm. `accumulate` adds it to `out`."""
        return _native.matmul(
            self._connection, x, x_type, norm, eps, precision, dtype, weights, bias, out, accumulate
        )

    def matmul_group(
        self,
        x: A,
        weights: Sequence[Weights],
        *,
        norm: Array | None = None,
        eps: float = 1e-6,
        bias: Sequence[Array | None] | None = None,
        precision: Precision = "q8",
        x_type: Q8Blocks | None = None,
        dtype: Float | None = None,
        out: Sequence[A | None] | None = None,
        accumulate: bool = False,
    ) -> tuple[A, ...]:
        """matmul() through several matrices, normalising and quantizing x once."""
        unset = (None,) * len(weights)
        return _native.matmul_group(
            self._connection,
            x,
            x_type,
            norm,
            eps,
            precision,
            dtype,
            tuple(weights),
            unset if bias is None else tuple(bias),
            unset if out is None else tuple(out),
            accumulate,
        )

    def gated(
        self,
        x: A,
        gate: Weights,
        up: Weights,
        *,
        norm: Array | None = None,
        eps: float = 1e-6,
        activation: Activation = "silu",
        precision: Precision = "q8",
        x_type: Q8Blocks | None = None,
        dtype: Float | None = None,
        out: A | None = None,
    ) -> A:
        """activation(h gate^T) * (h up^T), with h as in matmul()."""
        return _native.gated(
            self._connection, x, x_type, norm, eps, precision, dtype, gate, up, activation, out
        )

    def encode(self, x: A, type: str, *, out: A | None = None) -> A:
        """Rows of floats to rows of blocks, as uint8, in a GGUF format or Q8_1."""
        if type.lower() == "int4":
            raise TypeError("int4 has separate scales: use encode_int4()")
        return _native.encode(self._connection, x, type, out, None)

    def encode_int4(self, x: A, *, out: tuple[A, A] | None = None) -> tuple[A, A]:
        """[rows, cols] to nibbles [cols / 2, rows] and float16 scales [cols / 32, rows]."""
        nibbles, scales = _NO_PAIR if out is None else out
        return _native.encode(self._connection, x, "int4", nibbles, scales)

    def decode(
        self,
        blocks: A,
        type: str,
        *,
        scales: Array | None = None,
        cols: int = 0,
        dtype: Float = "f32",
        out: A | None = None,
    ) -> A:
        """Undoes encode(), or encode_int4() given its `scales`, and `cols` if that is odd."""
        return _native.decode(self._connection, blocks, type, scales, cols, dtype, out)

    def quantize(
        self,
        x: A,
        scheme: Scheme | Preset | None = None,
        *,
        value: Value = "q8f",
        block: Sequence[int] = (),
        scale_type: ScaleType = "f32",
        store: Store = "packed_u32",
        packed_dim: int = 0,
        given_scales: Array | None = None,
        out: tuple[A, A] | None = None,
    ) -> tuple[A, A]:
        """Codes and scales, under a Scheme, a preset's name or a Scheme's fields."""
        chosen = _choose_scheme(scheme, value, block, scale_type, store, packed_dim)
        codes, scales = _NO_PAIR if out is None else out
        return _native.quantize(self._connection, x, chosen, given_scales, codes, scales)

    def dequantize(
        self,
        codes: A,
        scales: Array,
        shape: Sequence[int],
        scheme: Scheme | Preset | None = None,
        *,
        value: Value = "q8f",
        block: Sequence[int] = (),
        scale_type: ScaleType = "f32",
        store: Store = "packed_u32",
        packed_dim: int = 0,
        dtype: Float = "f32",
        out: A | None = None,
    ) -> A:
        """Undoes quantize() of an array of that shape."""
        chosen = _choose_scheme(scheme, value, block, scale_type, store, packed_dim)
        return _native.dequantize(self._connection, codes, scales, shape, chosen, dtype, out)

    def norm(
        self,
        x: A,
        gain: Array | None = None,
        *,
        eps: float = 1e-6,
        heads: int = 1,
        dtype: Float | None = None,
        out: A | None = None,
    ) -> A:
        """RMSNorm(x) * gain, over each of the last axis's `heads` parts. `out` may be x."""
        return _native.norm(self._connection, x, gain, eps, heads, dtype, out)

    def activate(
        self,
        x: A,
        other: Array | None = None,
        *,
        activation: Activation = "silu",
        dtype: Float | None = None,
        out: A | None = None,
    ) -> A:
        """activation(x), times `other` if that is given. `out` may be either."""
        return _native.elementwise(self._connection, "activate", activation, x, other, dtype, out)

    def multiply(
        self, x: A, other: Array, *, dtype: Float | None = None, out: A | None = None
    ) -> A:
        """x * other, of one shape. `out` may be either."""
        return _native.elementwise(self._connection, "multiply", "silu", x, other, dtype, out)

    def add(self, x: A, other: Array, *, dtype: Float | None = None, out: A | None = None) -> A:
        """x + other, of one shape. `out` may be either."""
        return _native.elementwise(self._connection, "add", "silu", x, other, dtype, out)

    def embed(self, ids: A, weights: Weights, *, dtype: Float = "f32", out: A | None = None) -> A:
        """The rows that int32 ids name; zeros for an id that names none."""
        return _native.embed(self._connection, ids, weights, dtype, out)

    def rope(
        self,
        rotation: Rotation | None,
        positions: Array,
        *,
        q: Array | None = None,
        k: Array | None = None,
        v: Array | None = None,
        cache: tuple[Array, Array] | None = None,
        sequences: Array | None = None,
    ) -> None:
        """Turns q and k, each [batch, heads, head_size], in place.

        With a cache, k stays as it is: the turned k, and v, go to each token's place there. A cache
        is float16 keys and values, each [sequences, kv_heads, capacity, head_size].
        """
        keys, values = _NO_PAIR if cache is None else cache
        _native.rope(self._connection, rotation, positions, sequences, q, k, v, keys, values)

    def attention(
        self,
        q: A,
        cache: tuple[Array, Array],
        positions: Array,
        *,
        sequences: Array | None = None,
        scale: float | None = None,
        dtype: Float | None = None,
        out: A | None = None,
    ) -> A:
        """softmax(scale * q K^T) V, over each token's sequence up to and including its position."""
        keys, values = cache
        return _native.attention(
            self._connection, q, keys, values, positions, sequences, scale or 0.0, dtype, out
        )

    def sample(
        self,
        logits: A,
        *,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        streams: Array | None = None,
        positions: Array | None = None,
        penalty: float = 1.0,
        history: Array | None = None,
        advances: bool = False,
        out: A | None = None,
    ) -> A:
        """An int32 id for each row, drawn from the seed, its stream and its position alone.

        `advances` adds 1 to each position, and stores the id in `history`.
        """
        return _native.sample(
            self._connection,
            logits,
            temperature,
            top_k,
            top_p,
            seed,
            streams,
            positions,
            penalty,
            history,
            advances,
            out,
        )
