"""Loads torch, and refuses any but the one whose libtorch the module was compiled against. Another could crash it."""

import torch

VERSION = "2.11.0"

if torch.__version__.split("+")[0] != VERSION:
    raise ImportError(
        f"dissensus needs torch {VERSION}, and this environment has {torch.__version__}; "
        f"run `pip install torch=={VERSION}`, or give dissensus an environment of its own"
    )
