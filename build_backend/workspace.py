"""Hatchling, except that `pip install .` takes the sibling packages from this checkout.

pip resolves dependencies from the prepared metadata, so the local paths go there and only there:
a built wheel keeps its plain version pins.
"""

import re
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403

SIBLINGS = {"neurun-core": "core", "neurun-cpu": "plugins/cpu"}


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    name: str = build.prepare_metadata_for_build_wheel(metadata_directory, config_settings)
    metadata = Path(metadata_directory, name, "METADATA")
    text = metadata.read_text(encoding="utf-8")
    for package, folder in SIBLINGS.items():
        if Path(folder).is_dir():  # a source distribution has no siblings
            local = f"Requires-Dist: {package} @ {Path(folder).resolve().as_uri()}"
            text = re.sub(rf"^Requires-Dist: {package}==\S+$", local, text, flags=re.MULTILINE)
    metadata.write_text(text, encoding="utf-8")
    return name
