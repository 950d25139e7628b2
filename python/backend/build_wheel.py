"""maturin's backend, with libtorch taken from the torch that pip installs for the build, unless LIBTORCH names one."""

import importlib.util
import os
from pathlib import Path
from typing import Any

import maturin

prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel
build_sdist = maturin.build_sdist


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    torch = [] if "LIBTORCH" in os.environ else ["torch==2.11.0"]
    return [*maturin.get_requires_for_build_wheel(config_settings), *torch]


def build_wheel(*arguments: Any, **options: Any) -> str:
    torch = importlib.util.find_spec("torch")
    if torch and torch.origin:
        os.environ.setdefault("LIBTORCH", str(Path(torch.origin).parent))
    os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
    return str(maturin.build_wheel(*arguments, **options))
