"""As much of the Hugging Face Hub as a download needs, on the loopback interface."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class MockHub(ThreadingHTTPServer):
    """Serves `lab/tiny`, model or dataset. Its `state`: up, gated, failing, silent or waking."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.state = "up"
        self.requests = []
        self.commits = {}
        self.files = {}
        self._stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, folder, revision="main"):
        files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*.*")}
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits |= {revision: commit, commit: commit}
        self.files[commit] = files
        return commit

    def downloads(self):
        return {path.split("/")[-1] for path in self.requests if "/resolve/" in path}

    def stop(self):
        self._stopped.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        path = unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        if hub.state == "silent" or (hub.state == "waking" and len(hub.requests) == 1):
            return hub._stopped.wait()
        if hub.state == "failing":
            return self.reply(503)
        route = re.fullmatch(
            r"(?:/api)?(?:/models|/datasets)?/lab/tiny(?:/(\w+)/([^/]+)/?(.*))?", path
        )
        if not route:
            return self.reply(404, code="RepoNotFound")
        action, revision, file = route.groups()
        commit = hub.commits.get(revision or "main")
        if not commit:
            return self.reply(404, code="RevisionNotFound")
        files = hub.files[commit]
        digests = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if action == "tree":
            tree = [
                {"type": "file", "path": n, "size": len(files[n]), "oid": digests[n]} for n in files
            ]
            return self.reply(200, json.dumps(tree).encode())
        if action != "resolve":
            info = {"id": "lab/tiny", "sha": commit, "siblings": [{"rfilename": n} for n in files]}
            return self.reply(200, json.dumps(info).encode())
        if hub.state == "gated":  # Anyone may list a gated model's files.
            return self.reply(401, code="GatedRepo")
        return self.reply(200, files[file], {"ETag": digests[file], "X-Repo-Commit": commit})

    do_HEAD = do_GET

    def reply(self, status, body=b"", headers=(), code=""):
        self.send_response(status)
        for header in {"Content-Length": len(body), "X-Error-Code": code, **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *args):
        pass
