"""Finds the objects in a photo with an SSD model, and draws their boxes.

python examples/detect.py ssd_mobilenet.tflite labels.txt pets.jpg boxes.png
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import photos
from PIL import Image, ImageDraw

import neurun

COLOURS = ["gold", "cyan", "lime", "hotpink", "orange", "deepskyblue"]


class Detection(NamedTuple):
    kind: int
    score: float
    box: tuple[int, ...]  # left, top, right and bottom, in pixels


def detect(session: neurun.Session, photo: Image.Image) -> Iterator[Detection]:
    outputs = session.run(photos.as_array(photo, photos.photo_input(session)))
    if [output.ndim for output in outputs] != [3, 2, 2, 1]:
        raise ValueError("the model must give boxes, classes, scores and a count, in that order")
    boxes, kinds, scores, count = (output[0] for output in outputs)
    for i in range(int(count)):
        top, left, bottom, right = boxes[i].clip(0, 1) * ((photo.height, photo.width) * 2)
        box = tuple(map(round, (left, top, right, bottom)))
        yield Detection(int(kinds[i]), float(scores[i]), box)


def draw(photo: Image.Image, found: Detection, caption: str) -> None:
    pen, colour = ImageDraw.Draw(photo), COLOURS[found.kind % len(COLOURS)]
    line = max(1, max(photo.size) // 300)
    pen.rectangle(found.box, outline=colour, width=line)
    text = {"xy": found.box[:2], "text": f" {caption} ", "font_size": 6 + 5 * line}
    _, _, right, bottom = pen.textbbox(**text)
    pen.rectangle((*found.box[:2], right, bottom + line), fill=colour)
    pen.text(**text, fill="black")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "labels", "photo", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--threshold", type=float, default=0.5, help="the lowest score to show")
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists; give the output a new name")

    session, photo = neurun.load(args.model), photos.read_photo(args.photo)
    labels = dict(enumerate(photos.read_labels(args.labels)))
    for found in [x for x in detect(session, photo) if x.score >= args.threshold]:
        caption = f"{labels.get(found.kind, found.kind)} {found.score:.0%}"
        draw(photo, found, caption)
        print(caption, "at", found.box)
    photo.save(args.output)


if __name__ == "__main__":
    try:
        main()
    except (neurun.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
