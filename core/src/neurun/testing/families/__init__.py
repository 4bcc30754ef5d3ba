"""What draws the cases of each op."""

from importlib import import_module
from pkgutil import iter_modules

from neurun.testing.families.registry import GENERATORS, GRAPHS

for _module in iter_modules(__path__, f"{__name__}."):  # each registers its own generators
    import_module(_module.name)

__all__ = ["GENERATORS", "GRAPHS"]
