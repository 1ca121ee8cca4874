"""A stand-in for a model's server, for the faults that a real one does not produce on demand."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    headers: tuple = ()
    seconds_per_byte: float = 0
    missing_bytes: int = 0


def completion(content, finish_reason="stop", refusal=None):
    text = content if content is None or isinstance(content, str) else json.dumps(content)
    choice = {
        "message": {"role": "assistant", "content": text, "refusal": refusal},
        "finish_reason": finish_reason,
    }
    return Reply(json.dumps({"choices": [choice]}).encode())


def failure(status, message, *headers, **details):
    return Reply(json.dumps({"error": {"message": message, **details}}).encode(), status, headers)


def tasks_in(request):
    lines = request["messages"][-1]["content"].splitlines()
    return [json.loads(line)["task"] for line in lines if line.startswith('{"task"')]


def helpful(request, **fields):
    if not (tasks := tasks_in(request)):
        return completion({"summary": "Fix Align first."})
    words = {
        "cpu": "Use fewer cores.",
        "memory": "Ask for less memory.",
        "disk": "",
        "scaling": "It is linear.",
    }
    return completion({"tasks": [{"task": task} | words | fields for task in tasks]})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.update((name.lower(), value) for name, value in self.headers.items())
        reply = self.server.answer(request)
        with suppress(OSError):
            self.send_response(reply.status)
            length = len(reply.body) + reply.missing_bytes
            for header in (("Content-Type", "application/json"), ("Content-Length", length), *reply.headers):
                self.send_header(*header)
            self.end_headers()
            if not reply.seconds_per_byte:
                self.wfile.write(reply.body)
                return
            for byte in reply.body:
                if self.server.closing.wait(reply.seconds_per_byte):
                    return
                self.wfile.write(bytes([byte]))

    def log_message(self, *_):
        pass


@contextmanager
def model_server():
    """Set `answer` to a function from a request to a Reply."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.headers, server.answer = [], set(), helpful
        server.closing = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
