"""Studies on a DataFrame or a file."""

import html
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from torch import Tensor

from . import _native
from ._native import Model

if TYPE_CHECKING:
    from pandas import DataFrame

Records = list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Findings:
    """What a study found. `pandas.DataFrame` takes each list of records."""

    headline: str
    results: dict[str, Any]
    """All of results.json."""
    positions: Records
    partings: Records
    authors: Records
    folder: Path
    """The report. Unless `out` named it, it is deleted with this object."""
    _temporary: "TemporaryDirectory[str] | None" = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<Findings: {self.headline}>"

    def _repr_html_(self) -> str:
        # In a frame of its own, so that the page and the notebook cannot touch each other.
        page = html.escape((self.folder / "report.html").read_text(encoding="utf-8"))
        return (
            f'<iframe sandbox="allow-scripts" style="width: 100%; height: 45rem; border: 0" srcdoc="{page}"></iframe>'
        )


@contextmanager
def _as_file(passages: "DataFrame | str | os.PathLike[str]") -> Iterator[Path]:
    """A frame goes through a file, so that it is read and checked just as any table is."""
    if isinstance(passages, str | os.PathLike):
        yield Path(passages)
        return
    with TemporaryDirectory() as folder:
        file = Path(folder, "DataFrame.csv")
        # Whole numbers in a column with a gap are floats, and would be written as 1.0.
        passages.convert_dtypes().to_csv(file, index=any(passages.index.names))
        yield file


def _as_json(settings: Mapping[str, Any]) -> str:
    return json.dumps(settings, default=os.fspath)


def study(
    passages: "DataFrame | str | os.PathLike[str]",
    *,
    model: Model | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Findings:
    """Runs a study on a frame, a table or a study.toml. `settings` are that file's keys, such as `seed=1`."""
    temporary = TemporaryDirectory() if out is None else None
    folder = Path(temporary.name if temporary else out or ".").absolute()
    with _as_file(passages) as file:
        found = json.loads(_native.study(file, _as_json(settings), model, folder))
    return Findings(**found, folder=folder, _temporary=temporary)


def test_states(
    passages: "DataFrame | str | os.PathLike[str]", states: Mapping[str, Tensor], **settings: Any
) -> dict[str, Records]:
    """The comparison, as "gate", and the "axis", on each of `states`, whose rows are the passages in order.

    It gives no verdict, since an effect may be wording alone. States called "hook_embed" are a control too.
    """
    with _as_file(passages) as file:
        found: dict[str, Records] = json.loads(_native.test_states(file, _as_json(settings), list(states.items())))
    return found


# Or pytest would collect it from any test that imports it.
test_states.__test__ = False  # type: ignore[attr-defined]


def score(
    passages: "DataFrame | str | os.PathLike[str]",
    axis: Findings | str | os.PathLike[str],
    *,
    model: Model | str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Records:
    """Places new passages on a study's axis. The model is by default the one that the axis names."""
    with _as_file(passages) as file:
        path = axis.folder if isinstance(axis, Findings) else axis
        found: Records = json.loads(_native.score(file, _as_json(settings), model, path))
    return found
