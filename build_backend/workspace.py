"""Hatchling, except that `pip install .` takes the sibling packages from this checkout.

pip resolves dependencies from the prepared metadata, so the local paths go there and only there:
a built wheel keeps its plain version pins.
"""

import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403

SIBLINGS = {
    "neurun-core": "core",
    "neurun-cpu": "plugins/cpu",
    "neurun-opencl": "plugins/opencl",
    "neurun-custom-example": "plugins/custom_example",
}


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    # Hatchling hides its own version of this hook from pip, so the metadata comes from a wheel.
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, build.build_wheel(scratch, config_settings))
        with zipfile.ZipFile(built) as wheel:
            members = [name for name in wheel.namelist() if ".dist-info/" in name]
            wheel.extractall(metadata_directory, members)
    dist_info = members[0].partition("/")[0]
    metadata = Path(metadata_directory, dist_info, "METADATA")
    text = metadata.read_text(encoding="utf-8")
    for package, folder in SIBLINGS.items():
        if Path(folder).is_dir():  # a source distribution has no siblings
            # The space parts the address from any marker after it.
            local = f"Requires-Dist: {package} @ {Path(folder).resolve().as_uri()} "
            text = re.sub(rf"^Requires-Dist: {package}==[\w.]+", local, text, flags=re.MULTILINE)
    metadata.write_text(text, encoding="utf-8")
    return dist_info
