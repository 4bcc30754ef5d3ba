"""What a backend is given when a session selects it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from neurun.ir import Operand
from neurun.plugin.cache import ByteCache
from neurun.settings import Settings

T = TypeVar("T")


class WeightStore:
    """Packed forms of constants, made once and shared by every input shape of a session."""

    def __init__(self, packed: Mapping[Operand, dict[Hashable, Any]] | None = None) -> None:
        self._packed = WeakKeyDictionary(packed or {})

    def get(self, constant: Operand, form: Hashable, pack: Callable[[], T]) -> T:
        """The result of `pack`. `form` must cover all that it depends on, besides `constant`."""
        forms = self._packed.setdefault(constant, {})
        if form not in forms:
            forms[form] = pack()
        packed: T = forms[form]
        return packed

    def __reduce__(self) -> tuple[Any, ...]:
        return WeightStore, (dict(self._packed),)

    def merge(self, other: "WeightStore") -> None:
        self._packed.update(other._packed)

    def clear(self) -> None:
        self._packed.clear()


@dataclass(frozen=True)
class CompileContext:
    settings: Settings
    weights: WeightStore = field(default_factory=WeightStore)
    cache: ByteCache = field(default_factory=ByteCache)
