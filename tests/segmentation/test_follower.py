"""The napari plugin's work, without napari."""

import threading

import numpy as np
import pytest

from tests.segmentation.support import ball, iou, picture
from timedlearn import Segmenter
from timedlearn.segmentation._follower import Follower, Request

pytestmark = pytest.mark.usefixtures("clock")

INSIDE, MARKERS = ball((60, 80))
REQUEST = Request(picture(INSIDE), MARKERS, -1, "auto")
PATIENCE = 120  # seconds; only a hang takes this long


@pytest.fixture
def ask():
    answers = []
    follower = Follower(answers.append)

    def ask(**changes):
        follower.submit(REQUEST._replace(**changes))
        follower.wait()
        return answers.pop()

    ask.follower, ask.answers = follower, answers
    return ask


def test_set_up_is_kept_until_the_image_or_the_reach_changes(ask):
    assert iou(ask().labels == 3, INSIDE) > 0.98
    first = ask.follower.segmenter
    assert ask(wants_uncertainty=True).uncertainty.shape == INSIDE.shape
    assert ask.follower.segmenter is first
    ask.follower.forget()
    ask()
    second = ask.follower.segmenter
    ask(reach="similar")
    assert len({first, second, ask.follower.segmenter}) == 3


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
    ask.follower.submit(REQUEST)
    assert entered.wait(PATIENCE)
    for factor in (2, 3):
        ask.follower.submit(REQUEST._replace(markers=factor * MARKERS))
    go_on.set()
    ask.follower.wait()
    assert log == [("began", 7), ("began", 21), ("ended", 21)]
    assert [answer.labels.max() for answer in ask.answers] == [21]
