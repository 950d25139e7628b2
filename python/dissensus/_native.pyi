from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, final

from torch import Tensor

_Path: TypeAlias = str | PathLike[str]
_Prompt: TypeAlias = str | Sequence[int]

__all__ = ["LIBTORCH", "Dictionary", "Edit", "Lens", "Model", "__version__", "command", "score", "study", "test_states"]
__version__: str
LIBTORCH: str

@final
class Model:
    def __new__(
        cls,
        name: _Path,
        *,
        device: str = "auto",
        dtype: str = "auto",
        revision: str | None = None,
        offline: bool = False,
        memory: str | None = None,
    ) -> Model: ...
    @property
    def name(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def blocks(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def sites(self) -> list[str]: ...
    def encode(self, text: str) -> list[int]: ...
    def encode_chat(self, message: str, *, thinking: bool | None = None) -> list[int]: ...
    def decode(self, ids: Sequence[int]) -> str: ...
    def capture(
        self, prompts: Sequence[_Prompt], sites: Sequence[str], *, pool: Literal["none", "mean", "last"] = "none"
    ) -> dict[str, Tensor]: ...
    def run(
        self,
        prompts: Sequence[_Prompt],
        sites: Sequence[str],
        *,
        edits: Sequence[Edit] = ...,
        at: Sequence[int] | None = None,
    ) -> dict[str, list[Tensor]]: ...
    def patch(
        self,
        clean: Sequence[_Prompt],
        corrupted: Sequence[_Prompt],
        metric: Callable[[Tensor, int], Tensor],
        sites: Sequence[str],
        *,
        by_head: bool = False,
        by_position: bool = False,
        attribute: bool = False,
    ) -> list[dict[str, Any]]: ...
    def generate(
        self,
        prompts: Sequence[_Prompt],
        *,
        max_tokens: int = 512,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        edits: Sequence[Edit] = ...,
    ) -> list[list[int]]: ...

@final
class Edit:
    @staticmethod
    def zero(site: str) -> Edit: ...
    @staticmethod
    def replace(site: str, values: Tensor) -> Edit: ...
    @staticmethod
    def add(site: str, values: Tensor) -> Edit: ...
    @staticmethod
    def project_out(site: str, directions: Tensor) -> Edit: ...
    @staticmethod
    def apply(site: str, change: Callable[[Tensor, int], Tensor]) -> Edit: ...
    def only(
        self, *, at: Sequence[int] | None = None, heads: Sequence[int] | None = None, prompt: int | None = None
    ) -> Edit: ...

@final
class Dictionary:
    def __new__(
        cls,
        path: _Path,
        *,
        model: Model | None = None,
        layer: int | None = None,
        scale: float | None = None,
        any_model: bool = False,
    ) -> Dictionary: ...
    @property
    def features(self) -> int: ...
    @property
    def sites(self) -> tuple[str, str] | None: ...
    def encode(self, x: Tensor) -> Tensor: ...
    def decode(self, features: Tensor, x: Tensor) -> Tensor: ...

@final
class Lens:
    def __new__(cls, path: _Path | None = None) -> Lens: ...
    def read(
        self,
        model: Model,
        prompt: _Prompt,
        *,
        top: int = 10,
        words: Sequence[int] = ...,
        layers: Sequence[int] | None = None,
    ) -> dict[str, Tensor]: ...

def command(arguments: Sequence[str]) -> int: ...
def study(file: _Path, settings: str, model: Model | _Path | None, out: _Path) -> str: ...
def test_states(file: _Path, settings: str, states: Sequence[tuple[str, Tensor]]) -> str: ...
def score(file: _Path, settings: str, model: Model | _Path | None, axis: _Path) -> str: ...
