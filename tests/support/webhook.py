"""A receiver of notifications, on loopback."""

import http.server
import json
import threading

from helpers import wait_until

SECRET = "hunter2-s3cret"


class Webhook(http.server.ThreadingHTTPServer):
    """It refuses everything while it `is_down`, and answers nothing while `may_answer` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.bodies, self.n_refused, self.is_down, self.may_answer = [], 0, False, threading.Event()
        self.may_answer.set()
        self.url = f"json://me:{SECRET}@127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def titles(self):
        return [body["title"] for body in self.bodies]

    def wait_for(self, n):
        wait_until(lambda: len(self.bodies) >= n)
        return self.bodies[n - 1]


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body, hook = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        if is_down := hook.is_down:
            hook.n_refused += 1
        else:
            hook.bodies.append(body)
        hook.may_answer.wait()
        self.send_response(503 if is_down else 200)
        self.end_headers()
        self.wfile.write(self.path.encode())  # as error pages do

    def log_message(self, *_):
        pass
