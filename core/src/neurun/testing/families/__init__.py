"""What draws the cases of each op. Importing a family registers its generators."""

from neurun.testing.families import elementwise, graphs, linear, movement, reduction
from neurun.testing.families.registry import GENERATORS, GRAPHS

__all__ = ["GENERATORS", "GRAPHS", "elementwise", "graphs", "linear", "movement", "reduction"]
