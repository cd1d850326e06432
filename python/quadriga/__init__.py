"""LLM decode kernels for CUDA, OpenCL, Vulkan and the CPU, on NumPy arrays and PyTorch tensors."""

from ._device import Device
from ._errors import (
    BadFileError,
    DeviceError,
    Error,
    InvalidError,
    OutOfMemoryError,
    UnavailableError,
    UnsupportedError,
)
from ._gguf import GgufFile, GgufTensor
from ._native import Buffer, Rotation, Weights
from ._native import version as __version__
from ._owner import DeviceInfo, devices
from ._types import WHOLE_AXIS, Scheme

__all__ = [
    "WHOLE_AXIS",
    "BadFileError",
    "Buffer",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "GgufFile",
    "GgufTensor",
    "InvalidError",
    "OutOfMemoryError",
    "Rotation",
    "Scheme",
    "UnavailableError",
    "UnsupportedError",
    "Weights",
    "__version__",
    "devices",
]
