"""Serve a saved model behind a small web endpoint, and ask it about one row.

With --forever it stays up on port 8000 of this machine:

    curl localhost:8000/predict -d '{"age": 41, "town": "York"}'

Python's http.server is enough to try this. For real traffic, call `answer` from a web framework.
"""

import http.client
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd

import timedlearn

MOST_BYTES = 2**20


def answer(model, body):
    """Answer one JSON object, or a list of them. A ValueError tells what is wrong with it."""
    rows = json.loads(body)
    rows = rows if isinstance(rows, list) else [rows]
    if not all(isinstance(row, dict) for row in rows):
        raise ValueError("Send an object for each row, with the columns' names as its keys.")
    classes = model.classes_.tolist()
    return [
        {"label": label, "probabilities": dict(zip(classes, proba, strict=True))}
        for label, proba in zip(
            model.predict(rows).tolist(), model.predict_proba(rows).tolist(), strict=True
        )
    ]


def server_of(model, port):
    """Threads may share a fitted model."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            size = self.headers.get("Content-Length", "")
            if not size.isdecimal() or int(size) > MOST_BYTES:
                return self.reply(413, {"error": f"Give a Content-Length of up to {MOST_BYTES}."})
            body = self.rfile.read(int(size))
            if self.path != "/predict":
                return self.reply(404, {"error": "POST to /predict."})
            try:
                return self.reply(200, answer(model, body))
            except (TypeError, ValueError) as error:
                return self.reply(400, {"error": str(error)})

        def reply(self, status, content):
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def ask(port, rows, path="/predict"):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("POST", path, json.dumps(rows))
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def customers():
    """A made-up table, and who renewed."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"age": rng.integers(18, 80, 2000), "town": rng.choice(["York", "Hull"], 2000)}
    )
    is_loyal = X["age"] + 15 * (X["town"] == "York") + rng.normal(0, 8, 2000) > 50
    return X, np.where(is_loyal, "renews", "leaves")


if __name__ == "__main__":
    timedlearn.save(timedlearn.AutoClassifier(time_limit=0.3).fit(*customers()), "renewals.npz")
    is_forever = "--forever" in sys.argv
    with server_of(timedlearn.load("renewals.npz"), 8000 if is_forever else 0) as server:
        thread = threading.Thread(target=server.serve_forever, daemon=True)
        thread.start()
        print(ask(server.server_port, {"age": 41, "town": "York"}))
        thread.join(None if is_forever else 0)
        server.shutdown()
