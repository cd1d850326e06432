"""Opening a device, and making what it owns."""

import os
from typing import Literal, NamedTuple, Self

from . import _native
from ._errors import InvalidError
from ._gguf import GgufFile
from ._interop import alias, on_host
from ._native import Buffer, Rotation, Weights
from ._types import Array, HostData, Preset, Scheme


class DeviceInfo(NamedTuple):
    name: str
    backend: str
    unavailable: str | None  # the reason, or None if the device can be opened
    description: str | None
    features: tuple[str, ...]
    variants: tuple[str, ...]
    memory_bytes: int
    units: int
    emulated: bool


def devices(*, missing: bool = False) -> list[DeviceInfo]:
    """The devices that can be opened, best first; with `missing`, then those that cannot."""
    listed = [DeviceInfo(*fields) for fields in _native.list_devices()]
    return [info for info in listed if missing or info.unavailable is None]


class Owner:
    """The part of Device that holds objects rather than runs operations."""

    def __init__(self, name: str = "auto", *, threads: int = 0) -> None:
        self._connection, fields = _native.open_device(name, threads)
        self.info = DeviceInfo(*fields)

    @property
    def name(self) -> str:
        return self.info.name

    def __repr__(self) -> str:
        return f"quadriga.Device({self.name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the device and all that it owns now. Using any of it afterwards raises."""
        self._connection.close()

    def finish(self) -> None:
        """Waits for every operation so far."""
        self._connection.finish()

    def weights(
        self,
        data: HostData,
        type: str | None = None,
        rows: int | None = None,
        cols: int | None = None,
        *,
        transposed: bool = False,
        scales: HostData | None = None,
        zeros: HostData | None = None,
        group_size: int = 0,
        g_idx: HostData | None = None,
        scheme: Scheme | Preset | None = None,
    ) -> Weights:
        """Uploads a matrix of `rows` outputs and `cols` inputs. A float matrix needs only `data`.

        "int4" takes `scales`, and optionally `zeros`, `group_size` and `g_idx`. "symmetric" takes
        the codes and `scales` from quantize(), and their `scheme`.
        """
        if rows is None and cols is None and type in (None, "f32", "f16", "bf16"):
            shape = tuple(getattr(data, "shape", ()))
            if len(shape) == 2:
                rows, cols = shape[::-1] if transposed else shape
        if rows is None or cols is None:
            raise InvalidError("weights: rows and cols are required, except for a float matrix")
        return _native.upload_weights(
            self._connection,
            on_host(data),
            type,
            rows,
            cols,
            transposed,
            on_host(scales),
            on_host(zeros),
            group_size,
            on_host(g_idx),
            scheme,
        )

    def weights_in_place(self, matrix: Array, *, transposed: bool = False) -> Weights:
        """Uses a float matrix in this device's memory without a copy, and keeps it alive."""
        return _native.wrap_weights(self._connection, alias(matrix), transposed)

    def load(self, file: GgufFile | str | os.PathLike[str], name: str) -> Weights:
        """Uploads a GGUF file's tensor."""
        tensor = (file if isinstance(file, GgufFile) else GgufFile(file)).tensors[name]
        return self.weights(tensor.data, tensor.type, tensor.rows, tensor.cols)

    def buffer(self, source: Array) -> Buffer:
        """Copies an array to the device, where it stays between calls."""
        buffer = _native.buffer_like(self._connection, source)
        buffer.write(on_host(source))
        return buffer

    def rotation(
        self,
        dims: int,
        *,
        pairing: Literal["adjacent", "halves"] = "adjacent",
        theta: float = 10000.0,
        stretch: Literal["linear", "ntk"] = "linear",
        growth: float = 1.0,
        factors: Array | None = None,
    ) -> Rotation:
        """For rope(): pair i turns by position * theta^(-2i / dims) / factors[i]."""
        return _native.create_rotation(
            self._connection, dims, pairing, theta, stretch, growth, on_host(factors)
        )
