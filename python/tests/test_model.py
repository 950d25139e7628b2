"""The module's models against Transformers' frozen values, and against planted answers."""

import os
import signal
import threading
import time

import pytest
import torch
from safetensors.torch import load_file

import dissensus
from dissensus import Edit

LAST = "blocks.2.hook_resid_post"


def test_capture_gives_what_transformers_gave(checkout):
    folder = checkout / "fixtures/models/qwen3"
    frozen, model = load_file(folder / "expected.safetensors"), dissensus.Model(folder, device="cpu", dtype="f32")
    ids = frozen["ids"].long().flatten().tolist()
    every = model.capture([ids, ids[:3]], ["blocks.*.hook_resid_post"])
    assert list(every) == [f"blocks.{block}.hook_resid_post" for block in range(model.blocks)]
    expected = frozen[LAST].reshape(len(ids), model.width)
    torch.testing.assert_close(every[LAST], torch.cat([expected, expected[:3]]), atol=1e-4, rtol=1e-4)
    for pool, pooled in [("last", expected[-1]), ("mean", expected[1:].mean(0))]:
        torch.testing.assert_close(model.capture([ids], [LAST], pool=pool)[LAST][0], pooled, atol=1e-4, rtol=1e-4)


def test_edits_change_what_they_name_and_tensors_cross_without_a_copy(model):
    before, added, seen = model.run(["abc", "de"], [LAST])[LAST], torch.zeros(model.width), []
    edit = Edit.add(LAST, added).only(at=[-1], prompt=1)
    added += 2
    after = model.run(["abc", "de"], [LAST], edits=[edit])[LAST]
    torch.testing.assert_close(after[0], before[0])
    torch.testing.assert_close(after[1] - before[1], torch.tensor([[0.0], [2.0]]).expand(2, model.width))

    def halve(x, prompt):
        seen.append(prompt)
        return x.div_(2)

    torch.testing.assert_close(model.run(["abc"], [LAST], edits=[Edit.apply(LAST, halve)])[LAST][0], before[0] / 2)
    assert seen == [0]
    z = "blocks.0.attn.hook_z"
    heads = model.run(["abc"], [z], edits=[Edit.zero(z).only(heads=[0])], at=[-1])[z][0][0]
    assert heads[0] == 0 and heads[-1] != 0
    projected = model.run(["abc"], [LAST], edits=[Edit.project_out(LAST, added)])[LAST][0]
    assert (projected @ added).abs().max() < 1e-3


def test_a_sweep_recovers_all_where_the_prompts_differ_and_nothing_before(model):
    def metric(logits, _pair):
        return logits[40] - logits[41]

    cases = model.patch(["abc"], ["axc"], metric, ["blocks.0.hook_resid_pre"], by_position=True)
    assert [case["recovered"] for case in cases] == pytest.approx([0, 1, 0], abs=1e-3)
    estimates = model.patch(["abc"], ["axc"], metric, [LAST], by_position=True, attribute=True)
    assert [abs(case["recovered"]) > 1e-3 for case in estimates] == [False, False, True]


def test_generation_follows_the_logits_and_its_edits_and_the_lens_ends_in_them(model):
    prompt = model.encode_chat("Hi")
    (reply,) = model.generate([prompt], max_tokens=5)
    logits = model.run([prompt + reply[:-1]], ["logits"])["logits"][0]
    assert reply == logits[-len(reply) :].argmax(1).tolist()
    forced = Edit.replace("logits", torch.eye(logits.shape[1])[model.encode("k")[0]])
    assert model.decode(model.generate([prompt], max_tokens=3, edits=[forced])[0]) == "kkk"
    read = dissensus.Lens().read(model, prompt, top=2, words=reply[:1], layers=[2])
    assert read["top"].shape == (len(prompt), 1, 2) and read["top"][-1, 0, 0] == reply[0] and read["ranks"][-1] == 0


def test_a_dictionary_gives_what_the_command_stored(checkout):
    folder = checkout / "fixtures/formats/dictionary-1"
    dictionary, applied = dissensus.Dictionary(folder), load_file(folder / "applied.safetensors")
    features = dictionary.encode(applied["x"])
    assert features.shape == (len(applied["x"]), dictionary.features)
    for given in (features, features.to_dense()):
        found = dictionary.decode(given, applied["x"]).cpu()
        torch.testing.assert_close(found, applied["reconstruction"], atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="must be"):
        dictionary.decode(features.to_dense()[:1], applied["x"])


def test_errors_carry_our_messages_and_a_callback_s_own_exception(model, tmp_path):
    with pytest.raises(dissensus.Error, match="blocks.9") as raised:
        model.capture(["a"], ["blocks.9.hook_resid_post"])
    assert raised.value.kind == "Invalid"
    with pytest.raises(dissensus.Error) as raised:
        dissensus.Model(tmp_path)
    assert raised.value.kind == "NotFound"
    with pytest.raises(TypeError):
        model.capture("one text", [LAST])
    with pytest.raises(TypeError, match="torch.Tensor is needed"):
        model.run(["a"], [LAST], edits=[Edit.add(LAST, [1.0])])
    with pytest.raises(ZeroDivisionError):
        model.run(["a"], [LAST], edits=[Edit.apply(LAST, lambda x, prompt: 1 / prompt)])
    with pytest.raises(dissensus.Error, match="in use"):
        model.run(["a"], [LAST], edits=[Edit.apply(LAST, lambda x, prompt: model.encode("a"))])
    assert len(model.encode("ab")) == 2


def test_a_long_call_lets_other_threads_run_shows_progress_and_stops_on_ctrl_c(model):
    shown, began = [], threading.Event()

    def interrupt():
        began.wait()
        time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    dissensus.show_progress(lambda *progress: (shown.append(progress), began.set()))
    threading.Thread(target=interrupt, daemon=True).start()
    prompts = [[number % 200, number // 200] + [7] * 1000 for number in range(5000)]
    with pytest.raises(KeyboardInterrupt):
        model.capture(prompts, [LAST], pool="last")
    assert shown[-1][0] == "Reading prompts" and shown[-1][1] < shown[-1][2] == 5000
