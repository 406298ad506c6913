"""The napari plugin's work, without napari."""

import threading

import numpy as np
import pytest

from tests.segmentation.support import ball, iou, picture
from timedlearn import Segmenter
from timedlearn.segmentation._worker import Request, Worker

pytestmark = pytest.mark.usefixtures("clock")

INSIDE, MARKERS = ball((60, 80))
REQUEST = Request(picture(INSIDE), MARKERS, -1, "auto")
PATIENCE = 120  # seconds; only a hang takes this long


@pytest.fixture
def ask():
    answers = []
    worker = Worker(answers.append)

    def ask(**changes):
        worker.submit(REQUEST._replace(**changes))
        worker.wait()
        return answers.pop()

    ask.worker, ask.answers = worker, answers
    return ask


def test_set_up_is_kept_until_the_image_or_the_reach_changes(ask):
    assert iou(ask().labels == 3, INSIDE) > 0.98
    first = ask.worker.segmenter
    assert ask(wants_uncertainty=True).maps[0][1].shape == INSIDE.shape
    assert ask.worker.segmenter is first
    ask.worker.forget()
    ask()
    second = ask.worker.segmenter
    ask(reach="similar")
    assert len({first, second, ask.worker.segmenter}) == 3


def test_too_few_strokes_and_errors_are_messages(ask):
    for markers in (0 * MARKERS, MARKERS * (MARKERS == 3)):
        answer = ask(markers=markers)
        assert "aint" in answer.message
        assert not answer.labels.any()
    failure = ask(image=np.full((60, 80, 3), np.nan))
    assert failure.labels is None
    assert "NaN" in failure.message
    assert ask().labels.any()


def test_a_new_stroke_cancels_the_last_and_replaces_those_that_wait(ask, monkeypatch):
    entered, go_on, update, log = threading.Event(), threading.Event(), Segmenter.update, []

    def held_update(self, markers):
        log.append(("began", markers.max()))
        entered.set()
        assert go_on.wait(PATIENCE)
        labels = update(self, markers)
        log.append(("ended", markers.max()))
        return labels

    monkeypatch.setattr(Segmenter, "update", held_update)
    ask.worker.submit(REQUEST)
    assert entered.wait(PATIENCE)
    for factor in (2, 3):
        ask.worker.submit(REQUEST._replace(markers=factor * MARKERS))
    go_on.set()
    ask.worker.wait()
    assert log == [("began", 7), ("began", 21), ("ended", 21)]
    assert [answer.labels.max() for answer in ask.answers] == [21]
