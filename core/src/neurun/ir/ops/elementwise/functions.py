"""Mathematical functions of one tensor."""

from neurun.ir.ops.elementwise.base import Elementwise
from neurun.ir.ops.elementwise.primitives import Primitives, V


class Abs(Elementwise):
    builtin = "ABS"
    kinds = "fiu"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.abs(x)


class Neg(Elementwise):
    builtin = "NEG"
    kinds = "fi"
    ignores_scales = True

    def formula(self, m: Primitives[V], x: V) -> V:
        return -x


class Sign(Elementwise):
    builtin = "SIGN"
    kinds = "fi"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.where(x > 0, 1, m.where(x < 0, -1, x))


class Square(Elementwise):
    builtin = "SQUARE"
    kinds = "fiu"

    def formula(self, m: Primitives[V], x: V) -> V:
        return x * x


class Sqrt(Elementwise):
    builtin = "SQRT"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.sqrt(x)


class Rsqrt(Elementwise):
    builtin = "RSQRT"

    def formula(self, m: Primitives[V], x: V) -> V:
        return 1 / m.sqrt(x)


class Exp(Elementwise):
    builtin = "EXP"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.exp(x)


class Log(Elementwise):
    builtin = "LOG"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.log(x)


class Sin(Elementwise):
    builtin = "SIN"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.sin(x)


class Cos(Elementwise):
    builtin = "COS"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.cos(x)


class Floor(Elementwise):
    builtin = "FLOOR"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.floor(x)


class Ceil(Elementwise):
    builtin = "CEIL"

    def formula(self, m: Primitives[V], x: V) -> V:
        return -m.floor(-x)


class Round(Elementwise):
    """Halves go to the even neighbour."""

    builtin = "ROUND"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.rint(x)
