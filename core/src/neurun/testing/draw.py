"""The seeded choices that a case is made from."""

from collections.abc import Callable, Sequence
from enum import Enum
from random import Random
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir import Activation, Array, GraphBuilder, Op, Operand, Quantization, Shape
from neurun.testing.case import Case, Source
from neurun.testing.values import OFF_TIES, Values, dtype_of, exactly, filled, is_quantized

T = TypeVar("T")
Options: TypeAlias = dict[str, Any]  # of an op

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 65)  # round the widths of vectors
LONG = (63, 64, 130, 257)


class Theme(Enum):
    """What is awkward about a case. Seeds go through these in turn."""

    PLAIN = 0
    NOT_FINITE = 1
    SMALLEST = 2
    EMPTY = 3
    HIGH_RANK = 4
    LONG = 5
    RUN_TIME = 6  # whatever can be an input is one
    MIXED = 7


class Draw:
    """Builds one case. Unless told otherwise, a tensor has the case's type."""

    def __init__(self, op: type[Op], name: str, type: str, seed: int) -> None:
        self.op: Any = op
        self._key = name, type, seed
        self.hybrid = type == "hybrid"
        self.type = "float32" if self.hybrid else type
        self.quantized = is_quantized(type)
        self.theme = Theme(seed % len(Theme))
        self.graph = GraphBuilder()
        self._random = Random(f"{name}-{type}-{seed}")
        self._sources: list[Source] = []
        self._constants: list[Operand] = []

    def finish(self, outputs: Sequence[Operand]) -> Case:
        graph = self.graph.finish(*outputs)
        return Case(*self._key, graph, tuple(self._sources), tuple(self._constants))

    def pick(self, *options: T) -> T:
        return self._random.choice(options)

    def flag(self, chance: float = 0.5) -> bool:
        return self._random.random() < chance

    def integer(self, low: int, high: int) -> int:
        """Both ends included."""
        return self._random.randint(low, high)

    def integers(self, count: int, low: int, high: int) -> Shape:
        return tuple(self.integer(low, high) for _ in range(count))

    def real(self, low: float, high: float) -> float:
        return float(np.float32(self._random.uniform(low, high)))

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self._random.sample(items, len(items))

    def subset(self, items: Sequence[T]) -> list[T]:
        return [item for item in items if self.flag()]

    def activation(self) -> Activation:
        """None for the plain theme, as a clamp can hide all that a type's only case would show."""
        return Activation.NONE if self.theme is Theme.PLAIN else self.pick(*Activation)

    def axis(self, rank: int) -> int:
        """Counted from either end."""
        return self.integer(-rank, rank - 1)

    def size(self, most: int = 5) -> int:
        return 1 if self.theme is Theme.SMALLEST else self.integer(1, most)

    def batch(self) -> int:
        return 0 if self.theme is Theme.EMPTY else self.size(3)

    def channels(self) -> int:
        return self.pick(*LONG) if self.theme is Theme.LONG else self.pick(*CHANNELS)

    def shape(self, least: int = 0, most: int = 6) -> Shape:
        """Of a rank between the two."""
        if self.theme is Theme.SMALLEST:
            return (1,) * least
        if self.theme is Theme.HIGH_RANK:
            return self.integers(most, 1, 3)
        rank = min(max(self.pick(1, 2, 2, 3, 4, 4), least), most)
        sizes = [*self.integers(rank - 1, 1, 4), self.channels()][:rank]
        if self.theme in (Theme.PLAIN, Theme.NOT_FINITE):
            sizes = [max(size, 2) for size in sizes]
        if self.theme is Theme.EMPTY and sizes:
            sizes[self.axis(rank)] = 0
        return tuple(sizes)

    def thinned(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one."""
        sizes = tuple(self.pick(size, size, 1) for size in shape)
        return self.pick(shape, sizes, sizes[self.integer(0, len(shape)) :], shape[-1:])

    def like(self, type: str = "", reach: float = 4, centred: bool = False) -> Operand:
        """A tensor's type. If quantised, it covers real values to about `reach` either way."""
        type = type or self.type
        if not is_quantized(type):
            return self.coded(type)
        limits = np.iinfo(dtype_of(type))
        steps = min(2**limits.bits, 2**20)
        middle = (limits.min + limits.max + 1) // 2
        offset = 0 if centred or limits.bits > 8 else self.integer(-50, 50)
        return self.coded(type, 2 * reach * self.real(0.7, 1.4) / steps, middle + offset)

    def coded(self, type: str, scale: float = 1, zero_point: int = 0) -> Operand:
        """A tensor's type, with these parameters if it is quantised."""
        quantization = Quantization.of(scale, zero_point) if is_quantized(type) else None
        return self.graph.tensor((), dtype_of(type), quantization)

    def data(
        self, shape: Sequence[int], like: Operand | None = None, values: Values | None = None
    ) -> Operand:
        """An input that may also hold NaN and infinity."""
        if self.hybrid:
            return self.input(shape, like, OFF_TIES)
        return self._input(shape, like, values, spoiled=self.theme is Theme.NOT_FINITE)

    def input(
        self, shape: Sequence[int], like: Operand | None = None, values: Values | None = None
    ) -> Operand:
        return self._input(shape, like, values, spoiled=False)

    def _input(
        self, shape: Sequence[int], like: Operand | None, values: Values | None, spoiled: bool
    ) -> Operand:
        like = like or self.like()
        operand = self.graph.input(shape, like.dtype, like.info.quantization)
        self._sources.append(lambda rng: filled(operand.info, rng, values, spoiled))
        return operand

    def constant(
        self, shape: Sequence[int], like: Operand | None = None, values: Values | None = None
    ) -> Operand:
        like = like or self.like()
        info = self.graph.tensor(shape, like.dtype, like.info.quantization, "constant").info
        rng = np.random.default_rng(self._random.getrandbits(32))
        self._constants.append(Operand(info).with_value(filled(info, rng, values)))
        return self._constants[-1]

    def either(self, chance: float = 0.5) -> Callable[..., Operand]:
        """`input`, with this chance, or else `constant`."""
        is_input = self.theme is Theme.RUN_TIME or self.flag(chance)
        return self.input if is_input else self.constant

    def setting(self, values: ArrayLike, type: str = "int32") -> Operand:
        """Axes, sizes and the like. Given at run time, they may make the outputs dynamic."""
        array: Array = np.array(values, dtype_of(type))
        return self.either(0)(array.shape, self.coded(type), exactly(array))

    def index_type(self) -> Operand:
        return self.coded(self.pick("int32", "int32", "int64"))

    def indices(self, shape: Sequence[int], values: Values) -> Operand:
        return self.either(0.7)(shape, self.index_type(), values)

    def apply_many(
        self, *inputs: Operand | None, like: Sequence[Operand], **options: Any
    ) -> tuple[Operand, ...]:
        return self.graph.apply_many(self.op(**options), *inputs, like=like)

    def apply(
        self, *inputs: Operand | None, like: Operand | None = None, **options: Any
    ) -> Operand:
        """Applies the case's op."""
        return self.graph.apply(self.op(**options), *inputs, like=like)
