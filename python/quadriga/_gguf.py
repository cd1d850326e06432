"""Tensors and metadata of a GGUF file."""

import mmap
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import UnsupportedError

_NUMPY_DTYPES = {
    "f16": "<f2",
    "f32": "<f4",
    "f64": "<f8",
    "i8": "<i1",
    "i16": "<i2",
    "i32": "<i4",
    "i64": "<i8",
}


@dataclass(frozen=True, eq=False)
class GgufTensor:
    """`shape` is in NumPy's order. `data` is a read-only view of the file, and keeps it mapped."""

    name: str
    type: str
    shape: tuple[int, ...]
    rows: int
    cols: int
    data: NDArray[np.uint8] = field(repr=False)

    def numpy(self) -> NDArray[Any]:
        """A view of plain numbers, such as a norm's gain."""
        if self.type not in _NUMPY_DTYPES:
            raise UnsupportedError(f"{self.name} is of type {self.type}, which NumPy lacks")
        return self.data.view(_NUMPY_DTYPES[self.type]).reshape(self.shape)


class GgufFile:
    """A mapped file, which must not be cut short while it or one of its tensors lives."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        with open(path, "rb") as file:
            is_empty = os.fstat(file.fileno()).st_size == 0  # which mmap refuses
            mapped = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._bytes = np.frombuffer(mapped, np.uint8)
        self.tensors = {
            name: GgufTensor(name, type, shape, rows, cols, self._bytes[start : start + size])
            for name, type, shape, rows, cols, start, size in _native.gguf_tensors(self._bytes)
        }

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return dict(_native.gguf_metadata(self._bytes))
