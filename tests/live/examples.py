"""A small load, and servers on loopback that each test starts and stops."""

import copy
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import uvicorn
import yaml

from cat_sim.live.server import application, bind_socket


def small_load(folder, **changes):
    scenario = {
        "study": "platform",
        "seed": 1,
        "replications": 3,
        "data": {"bank": {"items": 20, "concepts": 2}},
        "strategies": {"cat": {"then": "d_rule", "stop": {"length": 3}}},
        "arrivals": {"use": "burst", "students": 6, "spread": 0.5},
        "think_time": 0.1,
        "platform": {"workers": 8, "service": {"next_item": 0.005, "diagnosis": 0.005}},
    }
    scenario["platform"] |= changes.pop("platform", {})
    (file := folder / "load.yaml").write_text(yaml.dump(scenario | changes))
    return file


def three_items(request):
    step = len(request.body["answers"])
    return 200, {"done": step == 3, "items": [] if step == 3 else [f"item{step + 1}"]}


@contextmanager
def server(reply):
    """`reply(request)` gives a status and a body, and perhaps headers. `seen` has the requests.

    With a `Content-Length` of the reply's own, the connection is closed after the body.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "0")
            running.seen.append(copy.copy(self))
            status, body, *headers = reply(self)
            text = json.dumps(body).encode()
            self.close_connection = "Content-Length" in dict(headers)
            with suppress(OSError):  # The student may have given up.
                self.send_response(status)
                for header in ({"Content-Length": len(text)} | dict(headers)).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(text)

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.seen, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.02]).start()
        try:
            yield running
        finally:
            running.shutdown()


@contextmanager
def serving(exam):
    """The address of `cat-sim serve`'s own application, in a thread of this process."""
    running = uvicorn.Server(uvicorn.Config(application(exam), log_config=None, lifespan="off"))
    with bind_socket("127.0.0.1", 0) as listener:
        listener.listen()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=running.run, args=[[listener]])).start()
        try:
            yield url
        finally:
            running.should_exit = True
            thread.join()


def comparison(folder):
    return pd.read_csv(folder / "comparison.csv", index_col="metric")
