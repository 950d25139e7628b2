"""Generates greedily with Transformers (`MODEL IDS TOKENS BLOCK DTYPE`), keeping one block's output by a hook."""

import json
import sys
import time

import torch
from transformers import AutoModelForCausalLM


def main() -> None:
    model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=getattr(torch, sys.argv[5])).eval()
    prompt, tokens, states = torch.tensor([json.loads(sys.argv[2])]), int(sys.argv[3]), []
    model.model.layers[int(sys.argv[4])].register_forward_hook(lambda _module, _inputs, output: states.append(output))
    model.generation_config.eos_token_id = None

    def timed() -> tuple[float, list[int]]:
        start = time.perf_counter()
        ids = model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=tokens, do_sample=False)
        return time.perf_counter() - start, ids[0, prompt.shape[1] :].tolist()

    with torch.inference_mode():
        seconds, ids = min(timed() for _ in range(2))
    print(json.dumps({"seconds": seconds, "ids": ids}))


if __name__ == "__main__":
    main()
