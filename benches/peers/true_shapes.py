"""Transformers on the work that `dissensus bench --json` timed: the same shapes, device, precision and lengths.

It needs no Rust and no network:

    dissensus bench --device cuda --json > gpu.json
    python true_shapes.py gpu.json
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers

LENGTHS = {"text": 128, "readings": 72, "long": 4096}
BATCH_TOKENS = (2_048, 8_192, 16_384)
GENERATED = 32


def best_time(model: Any, ids: torch.Tensor, batch: int) -> float:
    """With each block's output at the last position brought to the CPU. The first pass is not counted."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for rows in ids.split(batch):
            outputs = model.base_model(input_ids=rows, use_cache=False, output_hidden_states=True).hidden_states
            torch.stack([output[:, -1] for output in outputs]).float().cpu()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def generation_rate(model: Any, device: str) -> float:
    prompt, times = torch.arange(5, 21, device=device)[None], []
    model.generation_config.eos_token_id = None
    for _ in range(3):
        start = time.perf_counter()
        model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=GENERATED, do_sample=False).cpu()
        times.append(time.perf_counter() - start)
    return GENERATED / min(times)


def compare(run: dict[str, Any], device: str, dtype: torch.dtype) -> dict[str, Any]:
    config = transformers.AutoConfig.for_model(**{**run["shape"], "num_hidden_layers": run["blocks"]})
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    result: dict[str, Any] = {}
    for timing in run["timings"]:
        length = min(LENGTHS[timing["workload"]], timing["tokens"])
        ids = torch.randint(config.vocab_size, (timing["tokens"] // length, length), device=device)
        batches = {min(-(-tokens // length), len(ids)) for tokens in BATCH_TOKENS}
        seconds = min(best_time(model, ids, batch) for batch in batches)
        result[timing["workload"]] = {
            "share_of_product_rate": timing["share_of_product_rate"],
            "dissensus_seconds": timing["seconds"],
            "transformers_seconds": seconds,
            "times": seconds / timing["seconds"],
        }
    ours, theirs = run["generated_per_second"], generation_rate(model, device)
    return result | {"generation": {"dissensus_rate": ours, "transformers_rate": theirs, "times": ours / theirs}}


def main() -> None:
    ours = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    dtype = torch.bfloat16 if ours["dtype"] == "bf16" else torch.float32
    with torch.inference_mode():
        print(json.dumps({run["model"]: compare(run, ours["device"], dtype) for run in ours["runs"]}))


if __name__ == "__main__":
    main()
