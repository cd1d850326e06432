"""Writes GGUF files for the tests, with the standard library alone."""

import struct
from dataclasses import dataclass

F32, F16 = 0, 1
ALIGNMENT = 32
Value = bool | int | float | str | list[int] | list[str]


@dataclass
class Tensor:
    shape: tuple[int, ...]  # outermost first
    type: int
    data: bytes


def gguf_text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def typed(value: Value) -> tuple[int, bytes]:
    if isinstance(value, list):
        items = [typed(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, gguf_text(value)
    kind, code = {bool: (7, "?"), int: (5, "i"), float: (6, "f")}[type(value)]
    return kind, struct.pack("<" + code, value)


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def gguf_bytes(metadata: dict[str, Value], tensors: dict[str, Tensor]) -> bytes:
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, value in metadata.items():
        kind, data = typed(value)
        head += gguf_text(key) + struct.pack("<I", kind) + data
    offset = 0
    for name, tensor in tensors.items():
        rank = len(tensor.shape)
        head += gguf_text(name)
        head += struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], tensor.type, offset)
        offset += len(padded(tensor.data))
    return b"".join(map(padded, [head, *(tensor.data for tensor in tensors.values())]))
