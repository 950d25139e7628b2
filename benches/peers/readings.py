"""Reads pooled block outputs with a Python peer, as a careful user would.

Prompts are sorted by length and padded on the right, so no mask is needed. Nothing runs past the last block wanted,
there is no output head, no cache and no gradient, and the batch size is the best of several.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

BATCH_SIZES = (4, 8, 16, 32)

Keep = Callable[[Tensor], None]
Forward = Callable[[Tensor, Keep], None]


def load_transformers(name: str, blocks: int, dtype: torch.dtype) -> Forward:
    model = transformers.AutoModel.from_pretrained(name, dtype=dtype)
    model.layers, model.norm = model.layers[:blocks], torch.nn.Identity()

    def forward(ids: Tensor, keep: Keep) -> None:
        hooks = [block.register_forward_hook(lambda _m, _a, output: keep(output)) for block in model.layers]
        model(input_ids=ids, use_cache=False)
        for hook in hooks:
            hook.remove()

    return forward


def load_transformer_lens(name: str, blocks: int, dtype: torch.dtype) -> Forward:
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(name, device="cpu", dtype=dtype)

    def forward(ids: Tensor, keep: Keep) -> None:
        hooks = [(f"blocks.{block}.hook_out", lambda output, hook: keep(output)) for block in range(blocks)]
        model.run_with_hooks(ids, fwd_hooks=hooks, stop_at_layer=blocks, return_type=None)

    return forward


def pool(kept: list[Tensor], lengths: Tensor, how: str, output: Tensor) -> None:
    if how == "last":
        kept.append(output[torch.arange(len(lengths)), lengths - 1])
    else:
        kept.append(output[:, 1:].mean(1, dtype=torch.float32))


def read(forward: Forward, tokenizer: Any, work: dict[str, Any], batch: int) -> Tensor:
    """The states, as [prompts, blocks, width]."""
    prompts = work.get("ids")
    if prompts is None:
        chats = [[{"role": "user", "content": message}] for message in work["messages"]]
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    order = torch.tensor([len(ids) for ids in prompts]).argsort()
    states = []
    for chosen in order.split(batch):
        rows = [torch.tensor(prompts[index]) for index in chosen]
        kept: list[Tensor] = []
        lengths = torch.tensor([len(row) for row in rows])
        forward(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), partial(pool, kept, lengths, work["pool"]))
        states.append(torch.stack(kept, 1))
    return torch.cat(states)[order.argsort()]


def main() -> None:
    work = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    transformers.logging.disable_progress_bar()
    load = {"Transformers": load_transformers, "TransformerLens": load_transformer_lens}[sys.argv[2]]
    forward = load(work["model"], work["last_block"] + 1, getattr(torch, work.get("dtype", "float32")))
    tokenizer = transformers.AutoTokenizer.from_pretrained(work["model"])

    def timed(batch: int) -> tuple[float, int, Tensor]:
        start = time.perf_counter()
        states = read(forward, tokenizer, work, batch)
        return time.perf_counter() - start, batch, states

    with torch.inference_mode():
        forward(torch.ones(8, 64, dtype=torch.long), lambda _: None)
        best = min(
            timed(batch) for batch in {min(size, len(work.get("ids") or work["messages"])) for size in BATCH_SIZES}
        )
        seconds = min(best[0], *(timed(best[1])[0] for _ in range(work["runs"] - 1)))
    states = {"every_block": best[2]} if "dtype" in work else {"states": best[2][:, -1]}
    print(json.dumps({"seconds": seconds, "batch": best[1]} | {key: x.flatten().tolist() for key, x in states.items()}))


if __name__ == "__main__":
    main()
