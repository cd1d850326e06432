"""What the extension needs of NumPy and PyTorch. PyTorch is used only if the caller imported it."""

import sys
from typing import Any

import numpy as np


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def on_host(value: Any) -> Any:
    return value.cpu() if is_tensor(value) else value


def alias(value: Any) -> Any:
    """Holds a tensor's memory even if its `data` is replaced, as Module.to() does."""
    return value.detach() if is_tensor(value) else value


def contiguous_copy(array: Any) -> Any:
    return np.array(array, order="C")


def torch_entry_points(name: str, value: object) -> tuple[Any, ...]:
    """The fields of `torch` in native/array.c."""
    if not is_tensor(value):
        raise TypeError(
            f"{name} must be a NumPy array, a PyTorch tensor or a Buffer, "
            f"not {type(value).__name__}"
        )
    torch = sys.modules["torch"]

    def public_stream(index: int) -> Any:
        return torch.cuda.current_stream(index).cuda_stream

    def allocate(like: Any, shape: tuple[int, ...], dtype: str | None) -> Any:
        if dtype is None:
            return like.new_empty(shape)
        return like.new_empty(shape, dtype=getattr(torch, dtype))

    # The public way builds a Stream object, which takes microseconds.
    stream = getattr(torch._C, "_cuda_getCurrentRawStream", public_stream)
    guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
    return (
        torch.Tensor,
        torch.utils.dlpack.to_dlpack,
        stream,
        allocate,
        torch,
        getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device),
        getattr(guards, "_empty_strided_cuda", None),
    )
