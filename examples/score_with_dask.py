"""Classifies every photo under a folder with Dask, and prints a line of JSON for each.

pip install distributed
python examples/score_with_dask.py mobilenet.tflite labels.txt photos/ > scores.jsonl
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import classify
import cloudpickle
import photos
from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

import neurun

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp"}

# So that a worker needs only neurun installed, and not these files.
cloudpickle.register_pickle_by_value(classify)
cloudpickle.register_pickle_by_value(photos)


class Model(WorkerPlugin):
    """Unpickling a session compiles it, for the processor where it lands.

    Dask unpickles a plugin once on each worker, even one that joins later. As an argument of the
    tasks, the session would be sent and compiled over and over.
    """

    def __init__(self, classifier: classify.Classifier) -> None:
        self.classify = classifier
        self.name = f"model-{uuid4()}"  # other jobs may share the cluster


def score(path: Path, plugin: str) -> dict:
    try:
        photo = photos.read_photo(path)
    except ValueError as error:
        return {"photo": str(path), "error": str(error)}
    return {"photo": str(path), "guesses": get_worker().plugins[plugin].classify(photo)}


def score_batch(paths: list[Path], plugin: str) -> list[dict]:
    return [score(path, plugin) for path in paths]


def score_all(client: Client, model: Model, paths: list[Path], batch_size: int) -> Iterator[dict]:
    """A result for each path, as soon as its batch is done."""
    client.register_plugin(model)
    batches = [paths[i : i + batch_size] for i in range(0, len(paths), batch_size)]
    pending = dict(zip(client.map(score_batch, batches, plugin=model.name), batches, strict=True))
    suspects = []
    for future in as_completed(pending):
        batch = pending.pop(future)
        try:
            yield from future.result()
        except KilledWorker:
            suspects += batch
    for path in suspects:  # one at a time, so that a photo that crashes a worker fails alone
        try:
            yield client.submit(score, path, model.name).result()
        except KilledWorker:
            yield {"photo": str(path), "error": "the photo crashed its worker"}
    client.unregister_worker_plugin(model.name)


def connect(scheduler: str | None, workers: int | None) -> Client:
    if scheduler:
        return Client(scheduler)
    # This starts a LocalCluster of processes, and stops it with the client.
    return Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "labels", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--batch-size", type=int, default=64, help="photos in one task")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, help="local processes; by default one for each core")
    where.add_argument("--scheduler", help="of a cluster whose workers see the same folder")
    args = parser.parse_args()
    if args.batch_size < 1 or (args.workers is not None and args.workers < 1):
        parser.error("--batch-size and --workers must be at least 1")
    paths = sorted(x for x in args.folder.resolve().rglob("*") if x.suffix.lower() in SUFFIXES)
    if not paths:
        parser.error(f"there are no photos under {args.folder}")

    session = neurun.load(args.model, threads=1)  # the workers fill the cores
    model = Model(classify.Classifier(session, photos.read_labels(args.labels)))
    failures = 0
    with connect(args.scheduler, args.workers) as client:
        for result in score_all(client, model, paths, args.batch_size):
            print(json.dumps(result))
            failures += "error" in result
    if failures:
        sys.exit(f"{failures} of {len(paths)} photos failed; their lines say why")


if __name__ == "__main__":
    try:
        main()
    except (neurun.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
