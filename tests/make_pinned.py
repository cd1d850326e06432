"""Values from the gguf and ml_dtypes packages: python tests/make_pinned.py > tests/pinned.h"""

import gguf
import ml_dtypes
import numpy as np

FORMATS = ["Q4_K", "Q5_K", "Q6_K", "Q4_0", "Q5_0", "Q5_1", "Q8_0", "MXFP4"]


def fnv1a(data: bytes) -> int:
    state = 0x811C9DC5
    for byte in data:
        state = ((state ^ byte) * 0x01000193) & 0xFFFFFFFF
    return state


def print_block(name: str, random: np.random.Generator) -> None:
    """Random bytes reach every field of a block, which a quantizer's output does not."""
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    while True:
        block = random.integers(0, 256, size * max(64 // elements, 1), dtype=np.uint8)
        with np.errstate(all="ignore"):
            values = gguf.dequantize(block, kind).astype("<f4")
        if np.isfinite(values).all():
            break
    text = block.tobytes().hex()
    lines = " ".join(f'"{text[i : i + 88]}"' for i in range(0, len(text), 88))
    ends = ", ".join(f"{value:.9e}f" for value in values[[0, -1]])
    print(f"{{QG_{name}, {lines}, {ends}, 0x{fnv1a(values.tobytes()):08X}u}},")


def print_small_float(name: str, dtype: type) -> None:
    """The codes of every F16 but NaN, clamped as the quantizer does, and every code's value."""
    inputs = np.arange(65536, dtype=np.uint16).view(np.float16)
    top = float(ml_dtypes.finfo(dtype).max)
    clamped = np.clip(inputs[~np.isnan(inputs)].astype(np.float32), -top, top)
    codes = clamped.astype(dtype).view(np.uint8)
    values = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype).astype("<f4")
    hashes = (fnv1a(codes.tobytes()), fnv1a(values[~np.isnan(values)].tobytes()))
    print(f"{{QG_{name}, 0x{hashes[0]:08X}u, 0x{hashes[1]:08X}u}},")


def main() -> None:
    random = np.random.default_rng(1)
    print(
        "/* Written by make_pinned.py: blocks, and the F32 values that the gguf package gives. */"
    )
    print('#include "harness/support.h"\n')
    print("static const struct { qg_type type; const char *hex; float first; float last;")
    print("uint32_t hash; } pinned_blocks[] = {")
    for name in FORMATS:
        print_block(name, random)
    print("};\n\n/* Hashes of what ml_dtypes gives. */")
    print("static const struct { qg_value value; uint32_t codes; uint32_t values; }")
    print("pinned_floats[] = {")
    print_small_float("E4M3", ml_dtypes.float8_e4m3fn)
    print_small_float("E5M2", ml_dtypes.float8_e5m2)
    print_small_float("E2M1", ml_dtypes.float4_e2m1fn)
    print("};")


if __name__ == "__main__":
    main()
