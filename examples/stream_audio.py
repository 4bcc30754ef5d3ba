"""Listens for "yes" and "no", 20 ms at a time, with TensorFlow Lite Micro's micro_speech models.

python examples/stream_audio.py audio_preprocessor_int8.tflite micro_speech.tflite speech.wav

The first model turns a frame of sound into features. It has state, its estimate of the noise,
which its session keeps from run to run. The second model reads the last second of features.
"""

import argparse
import sys
import wave
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import neurun

RATE, HOP = 16_000, 320  # samples in a second, and between frames
CLASSES, KEYWORDS = ["silence", "unknown", "yes", "no"], {"yes", "no"}
SMOOTHING, THRESHOLD = 10, 0.75  # a word counts once it averages this score over so many frames


def read_chunks(path: Path) -> Iterator[np.ndarray]:
    """Stands in for a microphone."""
    with wave.open(str(path)) as sound:
        if (sound.getframerate(), sound.getnchannels(), sound.getsampwidth()) != (RATE, 1, 2):
            raise ValueError(f"{path} must be mono, with {RATE} samples of 16 bits a second")
        while len(chunk := sound.readframes(HOP)) == 2 * HOP:
            yield np.frombuffer(chunk, np.int16)


def slide(window: np.ndarray, newest: np.ndarray) -> np.ndarray:
    return np.append(window, newest)[-window.size :].reshape(window.shape)


def listen(
    front_end: neurun.Session, model: neurun.Session, chunks: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """The classes' scores after each chunk."""
    front_end = front_end.clone()  # each stream gets fresh state, and shares the compiled code
    frame = np.zeros(front_end.inputs[0].shape, np.int16)
    spectrogram = model.inputs[0].quantize(np.zeros(model.inputs[0].shape))
    for chunk in chunks:
        frame = slide(frame, chunk)
        (features,) = front_end.run(frame)
        spectrogram = slide(spectrogram, features)
        (scores,) = model.run(spectrogram)
        yield model.outputs[0].dequantize(scores).ravel()


def keywords(stream: Iterable[np.ndarray]) -> Iterator[tuple[float, str]]:
    """Each keyword once, with the time at which it was recognised."""
    recent, last = deque([np.zeros(len(CLASSES))] * SMOOTHING, SMOOTHING), None
    for count, scores in enumerate(stream, 1):
        recent.append(scores)
        average = np.mean(recent, axis=0)
        word = CLASSES[average.argmax()]
        if word != last:
            last = word if average.max() >= THRESHOLD else None
            if last in KEYWORDS:
                yield count * HOP / RATE, word


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("front_end", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("sounds", type=Path, nargs="+")
    args = parser.parse_args()

    front_end, model = neurun.load(args.front_end), neurun.load(args.model)
    for path in args.sounds:
        for seconds, word in keywords(listen(front_end, model, read_chunks(path))):
            print(f"{path.name!r} at {seconds:.2f} s: {word}")


if __name__ == "__main__":
    try:
        main()
    except (neurun.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except (wave.Error, EOFError) as error:
        sys.exit(f"error: a sound is not a WAV file of integer samples: {error!r}")
