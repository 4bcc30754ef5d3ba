"""Windows, and images that they fit."""

from dataclasses import replace

from neurun.ir import Padding, Pair, Shape, Window
from neurun.testing.draw import Draw


def pair(d: Draw, most: int) -> Pair:
    return d.integer(1, most), d.integer(1, most)


def kernel(d: Draw) -> Pair:
    return d.pick((1, 1), (3, 3), (2, 2), pair(d, 5), pair(d, 5))


def window(d: Draw, dilated: bool = True) -> Window:
    strides = d.pick((1, 1), (2, 2), pair(d, 3))
    dilations = d.pick((1, 1), pair(d, 3)) if dilated else (1, 1)
    return Window(strides, dilations, d.pick(*Padding))


def padded_window(d: Draw) -> Window:
    """At times with amounts of its own, as a convolution has once it has absorbed a Pad."""
    amounts = (d.integer(0, 3), d.integer(0, 3)), (d.integer(0, 3), d.integer(0, 3))
    return replace(window(d), padding=amounts) if d.flag(0.25) else window(d)


def image(d: Draw, window: Window, kernel: Pair, channels: int) -> Shape:
    spans = [(size - 1) * step for size, step in zip(kernel, window.dilations, strict=True)]
    height, width = (d.size(9) + span * (window.padding is not Padding.SAME) for span in spans)
    return d.batch(), height, width, channels
