"""Studies from Python against the command's own, and the package as a whole."""

import gc
import json
import subprocess
import sys

import pandas as pd
import pytest
import torch

import dissensus

QUICK = {"readings": ["plain", "forced"], "axis": {"patched_pairs": 0}}


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture
def passages(checkout):
    return checkout / "crates/cli/assets/demo/passages.csv"


def test_a_frame_gives_the_study_that_the_command_gives_its_file(model, passages, tmp_path):
    frame = pd.read_csv(passages).set_index("author")
    found = dissensus.study(frame, model=model, **QUICK)
    flags = ["--gate-only", "--json", "--device", "cpu", "--dtype", "f32", "--readings", "plain,forced", "--model"]
    theirs = json.loads(
        python("-m", "dissensus", "study", passages, *flags, model.name, "--out", tmp_path / "o").stdout
    )
    assert found.results["gate"] == theirs["gate"] and len(theirs["gate"]) == 6
    positions, written = pd.DataFrame(found.positions), pd.read_csv(tmp_path / "o/positions.csv")
    assert positions.position.tolist() == pytest.approx(written.position.tolist())
    assert positions.author.tolist() == frame.index.tolist()

    scored = pd.DataFrame(dissensus.score(frame.head(4).assign(id=["=a", "007", "c", "d"]), found, model=model))
    assert scored.id.tolist() == ["=a", "007", "c", "d"] and set(scored.centre) == {"study"}
    page, folder = found._repr_html_(), found.folder
    assert page.startswith("<iframe sandbox") and page.count("<") == 2 and "&lt;svg" in page
    del found
    gc.collect()
    assert not folder.exists()


def test_bad_frames_and_settings_are_refused_by_name(model, passages):
    frame = pd.read_csv(passages)
    with pytest.raises(dissensus.Error, match="question"):
        dissensus.study(frame.drop(columns="question"), model=model)
    with pytest.raises(dissensus.Error, match="redings"):
        dissensus.study(passages, model=model, redings=["plain"])


def test_a_planted_stance_is_found_in_states_from_anywhere(passages):
    frame = pd.read_csv(passages)
    noise = torch.randn(len(frame), 16, generator=torch.Generator().manual_seed(0))
    stance = torch.tensor((frame.stance == frame.stance[0]).tolist())[:, None]
    found = dissensus.test_states(frame, {"noise": noise, "planted": noise + torch.where(stance, 1.5, -1.5)})
    gate, axis = (pd.DataFrame(found[test]).set_index("name") for test in ("gate", "axis"))
    assert gate.p_adjusted["planted"] < 0.01 and axis.auc["planted"] > 0.99 > 0.7 > axis.auc["noise"]


def test_another_torch_is_an_error_on_import(checkout):
    failed = python("-c", "import torch; torch.__version__ = '2.12.0'; import dissensus")
    assert failed.returncode == 1 and "ImportError: dissensus needs torch 2.11.0" in failed.stderr
    assert dissensus._torch.VERSION == dissensus._native.LIBTORCH
    for file in ("pyproject.toml", "python/backend/build_wheel.py"):
        assert f'"torch=={dissensus._torch.VERSION}"' in (checkout / file).read_text()


def test_the_stubs_match_the_module(tmp_path):
    config = tmp_path / "mypy.ini"
    config.write_text(
        f"[mypy]\ncache_dir = {tmp_path}\nignore_missing_imports = True\n[mypy-torch.*,pandas.*]\nfollow_imports = skip"
    )
    checked = python("-m", "mypy.stubtest", "dissensus._native", "--mypy-config-file", config)
    assert checked.returncode == 0, checked.stdout


def test_the_example_draws_its_plot(checkout, model, passages, tmp_path):
    ran = python(checkout / "examples/positions.py", passages, model.name, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG"), ran.stderr
