"""Holds quadriga generate to Hugging Face transformers: the logits of F16 files, and token ids.

Usage: versus_transformers.py PATH_OF_QUADRIGA [DEVICE]. It needs torch and transformers, and
downloads SmolLM2-135M-Instruct.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from gguf_writer import F16, F32, Tensor, Value, gguf_bytes

PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"
BOUND = 5e-3
NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    "self_attn.": "attn_",
    "mlp.": "ffn_",
    "_proj": "",
}
TEXTS = [
    "The quick brown fox isn't jumping; it'S 1234567.89 km  away.\n\n\tReally?!  ",
    "Grüße aus Köln, ça va? Привет, мир! Γειά σου. こんにちは世界。你好 안녕하세요",
    "مرحبا بالعالم ١٢٣ שלום नमस्ते दुनिया สวัสดี e\u0301 ½ Ⅷ",
    "😀👩\u200d👩\u200d👧 🇳🇿 ❤️\u00a0\u2003x\r\n <|im_start|>user\nhi<|im_end|>",
]


def convert(model: Any, metadata: dict[str, Value]) -> bytes:
    config = model.config
    head_size = model.model.layers[0].self_attn.head_dim
    tensors = {}
    for name, weight in model.named_parameters():
        for old, new in NAMES.items():
            name = name.replace(old, new)
        if config.model_type == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
            pairs = weight.reshape(-1, 2, head_size // 2, *weight.shape[1:])
            weight = pairs.transpose(1, 2).reshape(weight.shape)
        kind, stored = (F16, weight.half()) if weight.dim() == 2 else (F32, weight)
        tensors[name] = Tensor(tuple(weight.shape), kind, stored.detach().numpy().tobytes())
    rope = config.rope_parameters
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** (-torch.arange(0, head_size, 2) / head_size)
        factors = plain / model.model.rotary_emb.inv_freq
        tensors["rope_freqs.weight"] = Tensor((head_size // 2,), F32, factors.numpy().tobytes())
    shape = {
        "block_count": config.num_hidden_layers,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "context_length": config.max_position_embeddings,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": head_size,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "rope.freq_base": float(rope["rope_theta"]),
        "rope.scaling.factor": rope["factor"] if rope["rope_type"] == "linear" else 1.0,
    }
    named = {f"{config.model_type}.{key}": value for key, value in shape.items()}
    return gguf_bytes({"general.architecture": config.model_type} | named | metadata, tensors)


def vocabulary(tokenizer: Any) -> dict[str, Value]:
    ids = range(len(tokenizer))
    added = tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokenizer.convert_ids_to_tokens(list(ids)),
        "tokenizer.ggml.token_type": [3 if token in added else 1 for token in ids],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in merges],
    }


def generate(path: Path, *arguments: object) -> Any:
    device = sys.argv[2] if len(sys.argv) > 2 else "auto"
    command = [sys.argv[1], "generate", path, "-d", device, "-n", 0, "--json", *arguments]
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout)["sequences"][0]


def logits_match(name: str, model: Any, path: Path, ids: list[int]) -> bool:
    saved = path.with_suffix(".f32")
    generate(path, "--ids", ids, "--logits", saved, "--force")
    wanted = model(torch.tensor([ids])).logits[0]
    got = torch.frombuffer(bytearray(saved.read_bytes()), dtype=torch.float32).view(wanted.shape)
    error = float(((got - wanted).norm(dim=1) / wanted.norm(dim=1)).max())
    print(f"{name}: the worst of {len(ids)} tokens has logits off by {error:.1e}")
    return error <= BOUND


def random_model(architecture: str, **settings: Any) -> Any:
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=500,
        hidden_size=256,
        intermediate_size=384,
        num_hidden_layers=3,
        num_attention_heads=4,
        num_key_value_heads=2,
        **settings,
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, weight in model.named_parameters():
        weight.copy_(weight.normal_(1 if "norm" in name else 0, 0.08).half())
    return model


def main(path: Path) -> bool:
    source = random.Random(1)
    torch.manual_seed(1)
    stretched = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0}
    stretched |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    stretched |= {"original_max_position_embeddings": 64}
    linear = {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0}
    passes = []
    for name, model in {
        "Llama, frequency factors": random_model("llama", rope_parameters=stretched),
        "Llama, linear, biases": random_model("llama", rope_parameters=linear, attention_bias=True),
        "Qwen2": random_model("qwen2", tie_word_embeddings=True),
        "Qwen3": random_model("qwen3", head_dim=128),
    }.items():
        path.write_bytes(convert(model, {}))
        passes.append(logits_match(name, model, path, source.choices(range(500), k=300)))

    # AutoTokenizer would rebuild the splitting rules, and not take the published ones.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(PUBLISHED)
    model = transformers.AutoModelForCausalLM.from_pretrained(PUBLISHED, dtype=torch.float32)
    path.write_bytes(convert(model, vocabulary(tokenizer)))
    passes.append(logits_match(PUBLISHED, model, path, tokenizer.encode(" ".join(TEXTS))))
    texts = [*TEXTS, "".join(source.choices("".join(TEXTS), k=2000))]
    same = [generate(path, "-p", text)["prompt_ids"] == tokenizer.encode(text) for text in texts]
    print(f"{sum(same)} of {len(same)} texts have the same ids")
    return all(passes + same)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        sys.exit(0 if main(Path(folder) / "model.gguf") else 1)
