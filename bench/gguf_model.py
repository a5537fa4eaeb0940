"""A Llama model for llama.cpp, with every matrix in Q4_0. Runs in the export environment.

Only its speed counts, so it has a checkpoint's shapes, random weights and no tokenizer.
"""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def _shapes(config: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    width, inner, words = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    shared = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (shared, width),
        "attn_v": (shared, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        "ffn_gate": (inner, width),
        "ffn_up": (inner, width),
        "ffn_down": (width, inner),
    }
    layers = {f"blk.{i}.{name}": layer[name] for i in range(config["num_hidden_layers"]) for name in layer}
    return {"token_embd": (words, width), **layers, "output_norm": (width,), "output": (words, width)}


def write(checkpoint: Path, target: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    rng, q4 = np.random.default_rng(0), gguf.GGMLQuantizationType.Q4_0
    for name, shape in _shapes(config).items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        else:
            matrix = rng.standard_normal(shape, np.float32) * shape[1] ** -0.5
            writer.add_tensor(f"{name}.weight", gguf.quantize(matrix, q4), raw_dtype=q4)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
