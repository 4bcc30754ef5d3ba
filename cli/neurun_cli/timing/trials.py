"""Measures one model on one runtime, in processes that have done nothing else."""

import json
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from neurun_cli.files.inputs import Feed

_WORKER = Path(__file__).with_name("worker.py")


@dataclass(frozen=True)
class Trial:
    model: Path
    backends: str | None  # None for LiteRT
    threads: int

    @property
    def runtime(self) -> str:
        return self.backends or "LiteRT"

    def measure(self, feed: Feed, seconds: float) -> dict[str, Any]:
        """The figures, or an "error". The first process fills an empty cache for the second."""
        with TemporaryDirectory(prefix="neurun-bench-") as folder:
            first = self._in_new_process(Path(folder), feed, 0)
            found = first if "error" in first else self._in_new_process(Path(folder), feed, seconds)
        if "error" in found:
            return found
        # Runtimes put off some work until the first run, so a load lasts until that is done.
        loads = {
            f"{name}_load_seconds": max(x.pop("first_result_seconds") - found["p50_seconds"], 0)
            for name, x in [("first", first), ("cached", found)]
        }
        return loads | {"first_memory_bytes": first["memory_bytes"]} | found

    def _in_new_process(self, folder: Path, feed: Feed, seconds: float) -> dict[str, Any]:
        job, result = folder / "job", folder / f"result after {seconds}"
        what = {"model": str(self.model), "backends": self.backends, "threads": self.threads}
        how = {"inputs": feed.positional, "named": feed.named, "seconds": seconds}
        job.write_bytes(pickle.dumps(what | how, protocol=5))
        # OpenCL's drivers keep their programs under the second.
        caches = {"NEURUN_CACHE_DIR": str(folder / "neurun"), "XDG_CACHE_HOME": str(folder)}
        process = subprocess.run(
            [sys.executable, _WORKER, job, result],
            env={**os.environ, **caches, "NEURUN_TRACE": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if not result.exists():
            last = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return {"error": f"its process ended with status {process.returncode}. {last}".strip()}
        found: dict[str, Any] = json.loads(result.read_text())
        return found
