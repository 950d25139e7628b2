from pathlib import Path

import pytest

import dissensus

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DISSENSUS_CACHE", str(tmp_path / "cache"))
    yield
    dissensus.show_progress()


@pytest.fixture(scope="session")
def checkout():
    return CHECKOUT


@pytest.fixture(scope="session")
def model():
    return dissensus.Model(CHECKOUT / "fixtures/chat/qwen3", device="cpu", dtype="f32")
