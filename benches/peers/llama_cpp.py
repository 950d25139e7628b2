"""Times llama.cpp on a Llama's own bf16 weights (`WEIGHTS PROMPT_TOKENS TOKENS`). It captures and samples nothing.

`llama-bench` must be on the PATH. It feeds random tokens, so the file needs no vocabulary, and the order of the rotated
rows, which llama.cpp's converter changes, makes no difference.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file


def convert(weights: Path, out: Path) -> None:
    config = json.loads(weights.with_name("config.json").read_text(encoding="utf-8"))
    writer, blocks = gguf.GGUFWriter(out, "llama"), config["num_hidden_layers"]
    writer.add_block_count(blocks)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, blocks)
    for name, tensor in load_file(weights).items():
        theirs = names.get_name(name, try_suffixes=[".weight"])
        if tensor.dim() == 1:
            writer.add_tensor(theirs, tensor.float().numpy())
        else:
            writer.add_tensor(theirs, tensor.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    if shutil.which("llama-bench") is None:
        print("{}")
        return
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.gguf")
        convert(Path(sys.argv[1]), model)
        work = ["-p", "0", "-n", "0", "-pg", f"{sys.argv[2]},{sys.argv[3]}", "-r", "2"]
        command = ["llama-bench", "-m", str(model), "-t", str(len(os.sched_getaffinity(0))), "-o", "json", *work]
        (result,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    print(json.dumps({"seconds": min(result["samples_ns"]) / 1e9}))


if __name__ == "__main__":
    main()
