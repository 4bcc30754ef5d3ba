"""Says what a photo shows.

python examples/classify.py mobilenet.tflite labels.txt parrot.jpg
"""

import argparse
import sys
from pathlib import Path

import photos
from PIL import Image

import neurun


class Classifier:
    """Any number of threads may call one at once, and it pickles, because its session does."""

    def __init__(self, session: neurun.Session, labels: list[str]) -> None:
        self.session, self.labels = session, labels
        self.input, self.output = photos.photo_input(session), session.outputs[0]
        if self.output.size != len(labels):
            raise ValueError(f"there are {len(labels)} labels for the scores {self.output}")

    def __call__(self, photo: Image.Image, top: int = 3) -> list[dict]:
        outputs = self.session.run(photos.as_array(photo, self.input))
        scores = self.output.dequantize(outputs[0]).ravel()
        best = (-scores).argsort(kind="stable")[:top]
        return [{"label": self.labels[i], "score": float(scores[i])} for i in best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "labels", "photo"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()

    classify = Classifier(neurun.load(args.model), photos.read_labels(args.labels))
    for guess in classify(photos.read_photo(args.photo)):
        print(f"{guess['score']:.3f}  {guess['label']}")


if __name__ == "__main__":
    try:
        main()
    except (neurun.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
