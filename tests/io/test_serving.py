"""The example's web endpoint, on loopback."""

import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support import ROOT
from timedlearn import AutoClassifier


@pytest.fixture(scope="module")
def served():
    example = runpy.run_path(str(ROOT / "examples/serve.py"))
    X, y = example["customers"]()
    model = AutoClassifier(time_limit=None, max_iter=2, random_state=0).fit(X, y)
    with example["server_of"](model, 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield model, X[:12], partial(example["ask"], server.server_port)
        server.shutdown()


def test_rows_get_the_models_answers_alone_at_once_or_together(served):
    model, X, ask = served
    status, together = ask(X.to_dict("records"))
    assert status == 200
    assert [each["label"] for each in together] == model.predict(X).tolist()
    chances = [each["probabilities"]["renews"] for each in together]
    assert chances == pytest.approx(model.predict_proba(X)[:, 1])
    with ThreadPoolExecutor(4) as pool:
        alone = [answer[0] for _, answer in pool.map(ask, X.to_dict("records"))]
    assert [each["probabilities"]["renews"] for each in alone] == pytest.approx(chances)


def test_a_wrong_request_is_told_why(served):
    ask = served[2]
    status, answer = ask({"age": 41})
    assert (status, "'town'" in answer["error"]) == (400, True)
    assert [ask(rows)[0] for rows in ([], [41, "York"], None)] == [400] * 3
    assert ask({"age": 41, "town": "York"}, "/other")[0] == 404
