"""The names that parameters take."""

import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar


class Array(Protocol):
    """A NumPy array, a PyTorch tensor or a Buffer."""

    @property
    def shape(self) -> Any: ...


A = TypeVar("A", bound=Array)
HostData = Array | bytes | bytearray | memoryview

Activation = Literal["silu", "gelu_tanh", "gelu_quick", "relu"]
Float = Literal["f32", "f16", "bf16"]
Precision = Literal["q8", "float"]
Q8Blocks = Literal["q8_1", "q8_1_tail"]

Preset = Literal["mxfp4", "mxfp8", "int8_rows", "fp8_rows"]
ScaleType = Literal["f32", "f16", "bf16", "ue8m0", "ue4m3"]
Store = Literal["packed_u32", "native", "packed_native"]
Value = Literal["q8f", "q8s", "q4f", "q4s", "q2f", "q2s", "e4m3", "e5m2", "e2m1"]

WHOLE_AXIS = sys.maxsize


class Scheme(NamedTuple):
    """code = round(x / scale), with a scale for each block.

    `block` has extents along the last axes; without any, the tensor has one scale. `packed_dim`
    counts from the last axis.
    """

    value: Value = "q8f"
    block: Sequence[int] = ()
    scale_type: ScaleType = "f32"
    store: Store = "packed_u32"
    packed_dim: int = 0
