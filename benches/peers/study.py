"""Makes a study's passes of the model carefully with Transformers: readings, patches and the lens's rows.

Prompts are sorted by length and padded on the right. Only the last position gets logits, answers are taken for one
token each, and a passage's patches share the keys of its prompt.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

BATCH = 16


def tokens_of(tokenizer: Any, given: dict[str, Any]) -> list[int]:
    if "Chat" in given:
        chat = [{"role": "user", "content": given["Chat"]["message"]}]
        return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"])
    return list(tokenizer(given["Plain"]["context"] + given["Plain"]["text"])["input_ids"])


def read(model: Any, prompts: list[list[int]]) -> list[Tensor]:
    prompts, found = sorted(prompts, key=len), []
    for first in range(0, len(prompts), BATCH):
        rows = [torch.tensor(ids) for ids in prompts[first : first + BATCH]]
        ids, last = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), [len(row) - 1 for row in rows]
        states = model.model(input_ids=ids, use_cache=False, output_hidden_states=True).hidden_states
        found.append(torch.stack([state[range(len(rows)), last] for state in states]))
        model.lm_head(found[-1][-1]).log_softmax(-1)
    return found


def patch(model: Any, prompt: list[int], layers: list[int]) -> Tensor:
    cache = model.model(input_ids=torch.tensor([prompt[:-1]])).past_key_values
    cache.batch_repeat_interleave(len(layers))
    hooks = []
    for layer in set(layers):
        added = (torch.tensor(layers) == layer)[:, None, None] * torch.ones(model.config.hidden_size, dtype=model.dtype)
        hooks.append(model.model.layers[layer].register_forward_hook(lambda _m, _a, x, added=added: x + added))
    logits: Tensor = model(input_ids=torch.tensor([prompt[-1:]] * len(layers)), past_key_values=cache).logits
    for hook in hooks:
        hook.remove()
    return logits.log_softmax(-1)


def lens_rows(model: Any, words: list[int]) -> list[Tensor]:
    """For one prompt of 64 tokens, with a copy of it for each word."""
    embedded = model.model.embed_tokens(torch.arange(64).expand(len(words), -1)).requires_grad_()
    states = model.model(inputs_embeds=embedded, use_cache=False, output_hidden_states=True).hidden_states
    objective = (states[-1][:, 16:-1] * model.lm_head.weight[words][:, None]).sum()
    return [gradient[:, 16:-1].mean(1) for gradient in torch.autograd.grad(objective, states[1:-1])]


def main() -> None:
    work, start = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")), time.perf_counter()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(work["model"], dtype=getattr(torch, work["dtype"]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(work["model"])
    with torch.inference_mode():
        read(model, [tokens_of(tokenizer, one["input"]) for one in work["inputs"] if "Embedding" not in one["input"]])
        for one in work["patched"]:
            patch(model, tokens_of(tokenizer, one["input"]), one["layers"])
    answers = next(one["input"]["Chat"]["answers"] for one in work["patched"])
    words = {ids[0] for ids in tokenizer(answers, add_special_tokens=False)["input_ids"] if len(ids) == 1}
    for _ in range(work["lens_prompts"]):
        lens_rows(model.requires_grad_(False), sorted(words))
    print(json.dumps({"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
