import base64
import io
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from tests.comparison.support import blobs, made_up, run
from timedlearn import comparison as package
from timedlearn.comparison import _trial
from timedlearn.comparison._machine import describe_machine


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def pictures(self):
        """The words in each embedded picture."""
        prefix = "data:image/svg+xml;base64,"
        assert all(link.startswith(prefix) for link in self.links)
        files = [base64.b64decode(link.removeprefix(prefix)) for link in self.links]
        return [" ".join(ElementTree.fromstring(file).itertext()) for file in files]


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    names = ["<script>a</script>", "_$\\frac$ & 模型"]
    X, y = blobs()
    labels = np.array(["<b>", "$x^$", "\x01"])[y]
    result = run(dict(zip(names, ["opf", "knn"], strict=True)), (X, labels))
    with matplotlib.rc_context({"text.usetex": True, "svg.image_inline": False}):
        result.report(tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"script", "b", "link"}
    assert {*names, describe_machine()} <= set(page.texts)
    pictures = page.pictures()
    assert len(pictures) == 4
    assert all(name in picture for name in names for picture in pictures)
    assert "$x^$" in pictures[-1]


@pytest.mark.parametrize("scores", [[[0.5, np.nan]] * 3, [[np.nan]]])
def test_failures_are_reported_and_no_nan_is(tmp_path, scores):
    made_up(scores).report(tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert ("it broke" in page.texts) == np.isnan(scores).any()
    assert "nan" not in " ".join(page.texts + page.pictures()).lower().split()


def test_the_picture_of_samples_shows_the_rows_trained_on():
    X, y = blobs()
    result = run(["opf"], (X[:, :2], y), preprocessor=None)
    others, chosen = result.plot_samples().axes[0].collections
    points = chosen.get_offsets()
    assert (len(points), len(points) + len(others.get_offsets())) == (result.trials.n_train[0], 60)
    distances = np.abs(points[:, None] - X[:, :2]).max(axis=2)
    assert distances.min(axis=1).max() < 0.01
    pairs = set(zip(y[distances.argmin(axis=1)], map(tuple, chosen.get_facecolors()), strict=True))
    assert len(pairs) == len({colour for _, colour in pairs}) == 3


def test_no_picture_runs_tex(monkeypatch):
    monkeypatch.setattr("matplotlib.texmanager.TexManager.make_dvi", None)
    result = made_up([[0.5, 0.6], [0.7, 0.6]])
    with matplotlib.rc_context({"text.usetex": True}):
        for name in ("scores", "critical_difference", "correlation", "samples"):
            content = io.BytesIO()
            getattr(result, f"plot_{name}")().savefig(content, format="png", dpi=20)
            assert content.getvalue().startswith(b"\x89PNG")


def test_the_picture_of_scores_follows_the_summary():
    result = run(["opf"], time_limits=[300, 600])
    line = result.plot_scores().axes[0].lines[0]
    assert (
        line.get_xydata().tolist() == result.summary()[["time_limit", "score_mean"]].values.tolist()
    )


def test_a_busy_machine_and_unlike_machines_are_pointed_out(monkeypatch):
    assert not {"busy:", "unlike"} & set(run().to_text().split())
    monkeypatch.setattr(_trial, "seconds_waited", iter([0, 1, 1, 2, 2, 302, 302, 303]).__next__)
    monkeypatch.setattr(_trial, "describe_machine", iter("abab").__next__)
    result = run()
    assert result.trials.waited.tolist() == [1, 1, 300, 1]
    *_, busy, unlike, _ = result.to_text().splitlines()
    assert "1 of 4 trials spent over 20%" in busy
    assert "unlike machines" in unlike


def test_a_report_never_replaces_a_results_file(tmp_path):
    result = run(results_file=tmp_path / "r")
    with pytest.raises(ValueError, match="is a results file"):
        result.report(tmp_path / "r")


def test_without_matplotlib_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "timedlearn.comparison._plots", raising=False)
    monkeypatch.delattr(package, "_plots", raising=False)
    with pytest.raises(ImportError, match=r"timedlearn\[plot\]"):
        made_up([[1, 2]]).plot_scores()
