"""An OpenAI-compatible server on loopback, whose replies a test scripts."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop", tokens=100, **message):
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"total_tokens": tokens}}


def failure(status, message="failed", code=None):
    return status, {"error": {"message": message, "code": code}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers, body))
        self.server.paths.append(self.path)
        reply = self.server.reply(body["messages"][-1]["content"])
        if reply is None:
            return
        status, content = reply
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        with contextlib.suppress(ConnectionError):  # The client may have given up.
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serve(reply):
    """Yields a server with `url` and `requests`. `reply(prompt)` is (status, body), or None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.reply = reply
        server.requests = []
        server.paths = []
        server.retry_after = "0"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
