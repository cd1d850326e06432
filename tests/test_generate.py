"""quadriga generate, on a tiny random model. Usage: test_generate.py BUILD_FOLDER"""

import json
import math
import random
import struct
import unittest
from typing import Any

from gguf_writer import F16, F32, Tensor, Value, gguf_bytes
from test_command import CommandCase, run

WIDTH, HEADS, KV_HEADS, HEAD_SIZE, CONTEXT = 256, 4, 2, 64, 48
VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
BYTES = [chr(byte if byte in VISIBLE else 256 + HIDDEN.index(byte)) for byte in range(256)]
MERGES = ["h e", "Ġ t", "Ġt he", "1 2"]
TOKENS = [*BYTES, *(merge.replace(" ", "") for merge in MERGES), "<|end|>"]


def tiny_model(architecture: str = "qwen3", tokenizer: str = "gpt2") -> bytes:
    source = random.Random(1)

    def normal(*shape: int, mean: float = 0) -> Tensor:
        values = [source.gauss(mean, 0.08) for _ in range(math.prod(shape))]
        kind, code = (F16, "e") if len(shape) == 2 else (F32, "f")
        return Tensor(shape, kind, struct.pack(f"<{len(values)}{code}", *values))

    tensors = {name: normal(len(TOKENS), WIDTH) for name in ("token_embd.weight", "output.weight")}
    tensors["output_norm.weight"] = normal(WIDTH, mean=1)
    layer = {f"{name}_norm": normal(WIDTH, mean=1) for name in ("attn", "ffn")}
    layer |= {f"attn_{name}_norm": normal(HEAD_SIZE, mean=1) for name in "qk"}
    layer |= {f"attn_{name}": normal(KV_HEADS * HEAD_SIZE, WIDTH) for name in "kv"}
    for name in ("attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        layer[name] = normal(WIDTH, WIDTH)
    tensors |= {f"blk.{i}.{name}.weight": layer[name] for i in range(2) for name in layer}
    shape = {
        "block_count": 2,
        "embedding_length": WIDTH,
        "feed_forward_length": WIDTH,
        "context_length": CONTEXT,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
    }
    metadata: dict[str, Value] = {f"{architecture}.{key}": value for key, value in shape.items()}
    metadata |= {
        "general.architecture": architecture,
        "tokenizer.ggml.model": tokenizer,
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": TOKENS,
        "tokenizer.ggml.token_type": [1] * (len(TOKENS) - 1) + [3],
        "tokenizer.ggml.merges": MERGES,
    }
    return gguf_bytes(metadata, tensors)


MODEL = tiny_model()


class GenerateTest(CommandCase):
    def setUp(self) -> None:
        super().setUp()
        self.model.write_bytes(MODEL)

    def generate(self, *arguments: object, device: str = "cpu") -> Any:
        result = run("generate", self.model, "-d", device, "--json", "-n", 12, *arguments)
        self.expect(result, 0)
        return json.loads(result.stdout)["sequences"]

    def devices(self) -> list[str]:
        listed = json.loads(run("devices", "--json").stdout)["devices"]
        return [entry["name"] for entry in listed if entry["available"]]

    def test_every_device_writes_the_same_text(self) -> None:
        wanted = self.generate("-p", "over the hill")
        self.assertGreater(len(set(wanted[0]["ids"])), 6)
        for device in self.devices():
            self.assertEqual(self.generate("-p", "over the hill", device=device), wanted, device)

    def test_a_prompt_gives_the_same_tokens_alone_and_in_a_batch(self) -> None:
        quantized = self.folder / "quantized.gguf"
        self.expect(run("quantize", "-d", "cpu", self.model, quantized), 0)
        self.model = quantized
        sampling = ["--temperature", 0.9, "--top-p", 0.9, "--repeat-penalty", 1.2, "--seed", 5]
        for device in self.devices():
            alone = self.generate(*sampling, "-p", "hello", device=device)
            prompts = ["-p", "a longer prompt, first", "-p", "hello", "--batch", 5]
            batch = self.generate(*sampling, *prompts, device=device)
            self.assertEqual(batch[1], alone[0], device)
            self.assertNotEqual(batch[3]["ids"], alone[0]["ids"], "a copy draws for itself")

    def test_check_compares_whole_logits(self) -> None:
        result = run("check", self.model, "--case", "logits")
        self.expect(result, 0)
        self.assertIn("logits", result.stdout)

    def test_text_becomes_ids(self) -> None:
        wanted = [256, 258, ord("1"), ord("2"), 260, *"é😀".encode()]
        self.assertEqual(self.generate("-p", "he the12<|end|>e\u0301😀")[0]["prompt_ids"], wanted)

    def test_streamed_ids_are_those_of_the_document(self) -> None:
        streamed = run("generate", self.model, "-d", "cpu", "-n", 12, "--ids", "104, 105")
        self.assertEqual(json.loads(f"[{streamed.stdout}]"), self.generate("-p", "hi")[0]["ids"])

    def test_a_full_context_is_named(self) -> None:
        command = ["generate", self.model, "-d", "cpu", "-p"]
        self.expect(run(*command, "x" * (CONTEXT + 1)), 2, f"the context holds {CONTEXT}")
        self.expect(run(*command, "x" * 40, "-n", 20, "--json"), 0, "tokens is full")
        self.assertEqual(self.generate("-p", "x" * 40)[0]["ending"], "context")

    def test_what_is_unsupported_is_named(self) -> None:
        command = ["generate", self.model, "-d", "cpu", "-p"]
        self.model.write_bytes(tiny_model(architecture="mamba"))
        self.expect(run(*command, "hi"), 4, "'mamba'")
        self.model.write_bytes(tiny_model(tokenizer="llama"))
        self.expect(run(*command, "hi"), 4, "--ids")
        self.expect(run(*command[:-1], "--ids", "1,2", "-n", 2), 0)
        self.expect(run(*command[:-1], "--ids", "1,999"), 2, "999")


if __name__ == "__main__":
    unittest.main(verbosity=2)
