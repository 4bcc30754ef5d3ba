"""Classifies photos over HTTP, with one session for all threads.

python examples/serve.py mobilenet.tflite labels.txt
curl --data-binary @parrot.jpg http://127.0.0.1:8000/
"""

import argparse
import io
import json
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import photos
from classify import Classifier

import neurun

MAX_BODY = 16 << 20
MAX_AT_ONCE = 8  # each photo in progress holds its pixels and an arena


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], classify: Classifier) -> None:
        super().__init__(address, Handler)
        self.classify, self.room = classify, threading.Semaphore(MAX_AT_ONCE)


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 10  # seconds that a silent client may hold its thread

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path != "/":
            self.send_error(HTTPStatus.NOT_FOUND, "post the photo to /")
        elif not length.isdecimal():
            self.send_error(HTTPStatus.LENGTH_REQUIRED, "give the photo's Content-Length")
        elif float(length) > MAX_BODY:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the limit is {MAX_BODY} bytes")
        else:
            self.answer(self.rfile.read(int(length)))

    def answer(self, body: bytes) -> None:
        try:
            with self.server.room:
                guesses = self.server.classify(photos.read_photo(io.BytesIO(body)))
        except neurun.Error as error:
            self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        except ValueError as error:
            self.send_error(HTTPStatus.BAD_REQUEST, str(error))
        else:
            self.send_json(HTTPStatus.OK, {"guesses": guesses})

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.close_connection = True
        self.send_json(code, {"error": message or HTTPStatus(code).phrase})
        # To close on a client that is still sending would cost it the answer.
        with suppress(OSError):
            while self.rfile.read1():
                pass

    def send_json(self, status: int, content: dict) -> None:
        body = f"{json.dumps(content)}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free")
    args = parser.parse_args()

    session = neurun.load(args.model, threads=1)  # the requests fill the cores
    classify = Classifier(session, photos.read_labels(args.labels))
    with Server((args.host, args.port), classify) as server, suppress(KeyboardInterrupt):
        print("listening on http://{}:{}/".format(*server.server_address), flush=True)
        server.serve_forever()


if __name__ == "__main__":
    try:
        main()
    except (neurun.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
