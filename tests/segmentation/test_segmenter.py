import copy
import pickle
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from tests.oracles import minimax_costs
from tests.segmentation.support import ball, iou, picture
from timedlearn import (
    BoostedTreesClassifier,
    Deadline,
    DeadlineExceeded,
    RandomTreesClassifier,
    Segmenter,
)
from timedlearn.learning import DeadlineWarning

# No test here may depend on how busy the machine is.
pytestmark = pytest.mark.usefixtures("clock")


INSIDE, MARKERS = ball((60, 80))
IMAGE = picture(INSIDE)
KINDS = {
    "float64": IMAGE,
    "float32 to 255": (255 * IMAGE).astype(np.float32),
    "float16": IMAGE.astype(np.float16),
    "uint8": (255 * IMAGE).astype(np.uint8),
    "uint16": (65535 * IMAGE).astype(np.uint16),
    "12 bits of 16": (4095 * IMAGE).astype(np.uint16),
    "big-endian": (65535 * IMAGE).astype(">u2"),
    "signed": (2000 * IMAGE[..., 0] - 1000).astype(np.int16),
    "shifted": IMAGE + 1e9,
    "tiny": IMAGE * 1e-200,
    "huge": (IMAGE - 0.5) * 1.7e308 * 2,
    "grey": IMAGE[..., 0],
    "bool": INSIDE,
    "list": IMAGE.tolist(),
    "Fortran order": np.asfortranarray(IMAGE),
    "RGBA": np.dstack([IMAGE, np.ones(INSIDE.shape)]),
    "alpha alone": np.dstack([0 * IMAGE, INSIDE]),
    "mixed units": np.dstack([IMAGE[..., 0], 1e3 * np.indices(INSIDE.shape)[0]]),
    **{f"{n} channels": picture(INSIDE, n) for n in (1, 2, 8, 70)},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_image(kind):
    segmenter = Segmenter(KINDS[kind])
    labels = segmenter.update(MARKERS)
    assert iou(labels == 3, INSIDE) > 0.98
    assert labels.dtype == MARKERS.dtype
    assert segmenter.classes_.tolist() == [3, 7]
    assert segmenter.report_[:4] == ("full", "full", (1, 1), True)
    memberships = segmenter.object_map_
    assert memberships.shape == (60, 80, 2)
    assert_allclose(memberships.sum(axis=-1), 1, atol=1e-4)
    assert memberships[INSIDE, 0].mean() > 0.8 > 0.5 > memberships[~INSIDE, 0].mean()


@pytest.mark.parametrize(
    ("shape", "coloured"), [((20, 24, 28), True), ((40, 40, 10), False), ((50, 44, 47), False)]
)
def test_volumes(shape, coloured):
    inside, markers = ball(shape)
    volume = picture(inside)
    segmenter = Segmenter(volume if coloured else volume[..., 0])
    assert iou(segmenter.update(markers) == 3, inside) > 0.95
    assert segmenter.object_map_.shape == (*shape, 2)


def test_channel_axis():
    expected = Segmenter(IMAGE).update(MARKERS)
    first = Segmenter(np.moveaxis(IMAGE, -1, 0), channel_axis=0)
    assert_array_equal(first.update(MARKERS), expected)
    slices = np.dstack([MARKERS] * 3)
    assert Segmenter(IMAGE, channel_axis=None).update(slices).shape == IMAGE.shape


def test_the_first_markers_settle_what_an_ambiguous_array_is():
    segmenter = Segmenter(picture(INSIDE, 8))
    segmenter.update(MARKERS)
    with pytest.raises(ValueError, match=r"shape \(60, 80\);"):
        segmenter.update(np.dstack([MARKERS] * 8))


@pytest.mark.parametrize("reach", ["auto", "connected", "similar"])
def test_costs_stay_optimal_through_strokes_and_erasures(reach):
    rng = np.random.default_rng(0)
    segmenter, markers = (
        Segmenter(rng.random((24, 30, 3)), reach=reach),
        np.zeros((24, 30), np.uint8),
    )
    methods = set()
    for turn in range(16):
        y, x, label = rng.integers(24), rng.integers(30), rng.choice([0, 0, 2, 5, 9])
        markers[y : y + (2 if label else 12), x : x + 9] = label  # the caller's array is reused
        markers[0, 0] = 2
        labels = segmenter.update(markers, relearn=None if turn % 2 else False)
        methods.add(segmenter.report_.method)
        assert_array_equal(segmenter.costs_, minimax_costs(segmenter.weights_, markers > 0))
        assert_array_equal(labels[markers > 0], markers[markers > 0])
        assert set(labels.flat) == set(markers.flat) - {0}
    assert methods == {"full", "differential"}


def test_the_map_is_relearned_only_when_it_must_change():
    image = IMAGE.copy()
    image[45:, 65:] = (0.2, 0.2, 0.8)
    segmenter, markers = Segmenter(image), MARKERS.copy()

    def method(**options):
        segmenter.update(markers, **options)
        return segmenter.report_.method

    assert (method(), method(), method(relearn=True)) == ("full", "differential", "full")
    weights = segmenter.weights_
    markers[55:58, 2:30] = 7  # more of a colour that is known
    assert method() == "differential"
    assert_array_equal(segmenter.weights_, weights)
    markers[47:58, 67:78] = 7  # a colour that was taken for the object
    assert (method(relearn=False), method()) == ("differential", "full")
    markers[47:58, 67:78] = 0  # back to an earlier result
    assert method() == "differential"
    assert_array_equal(segmenter.weights_, weights)
    markers[:3, :9] = 0
    assert method() == "full"
    markers[50, 70] = 4
    assert method(relearn=False) == "full"


def test_one_label_and_every_pixel_marked():
    segmenter = Segmenter(IMAGE)
    assert (segmenter.update(MARKERS == 3) == 1).all()
    assert_array_equal(segmenter.object_map_, np.ones((60, 80, 1)))
    everything = np.random.default_rng(0).integers(1, 4, INSIDE.shape)
    assert_array_equal(segmenter.update(everything), everything)


@pytest.mark.parametrize("count", [30, 3000])
def test_any_number_of_labels_keep_their_ids(count):
    markers = np.zeros(INSIDE.shape, np.uint64)
    ids = np.uint64(2**63) + np.arange(count, dtype=np.uint64)
    markers.flat[np.random.default_rng(0).permutation(markers.size)[:count]] = ids
    segmenter = Segmenter(IMAGE)
    labels = segmenter.update(markers)
    assert_array_equal(np.unique(labels), ids)
    assert_array_equal(labels[markers > 0], markers[markers > 0])
    assert segmenter.report_.used_map == (count == 30)


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (1, 40), (3, 3)])
def test_tiny_and_flat_images(shape):
    markers = np.zeros(shape)  # whole floats will do
    markers.flat[[0, -1]] = 1, 2
    labels = Segmenter(np.full(shape, 7)).update(markers)
    assert (labels.flat[0], labels.flat[-1], labels.dtype.kind) == (1, 2, "i")


@pytest.mark.parametrize("as_function", [False, True])
def test_own_features_find_what_the_image_hides(as_function):
    noise = np.random.default_rng(1).random(IMAGE.shape)
    features = (lambda image: np.dstack([INSIDE, image[..., 0] / 99])) if as_function else INSIDE
    assert iou(Segmenter(noise, features=features).update(MARKERS) == 3, INSIDE) > 0.9
    assert iou(Segmenter(noise).update(MARKERS) == 3, INSIDE) < 0.8


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LinearSVC(),
        KNeighborsClassifier(),
        BoostedTreesClassifier(),
        RandomTreesClassifier(),
    ],
)
@pytest.mark.parametrize("reach", ["auto", "similar"])
def test_own_classifier(estimator, reach):
    segmenter = Segmenter(IMAGE, estimator=estimator, reach=reach)
    assert iou(segmenter.update(MARKERS) == 3, INSIDE) > (0.97 if reach == "auto" else 0.93)
    assert iou(segmenter.predict(IMAGE[:, 20:]) == 3, INSIDE[:, 20:]) > 0.93
    assert not hasattr(estimator, "classes_")


def test_own_classifier_has_a_say_in_the_map():
    class Contrary(GaussianNB):
        def predict_proba(self, X):
            return super().predict_proba(X)[:, ::-1]

    def membership(estimator):
        segmenter = Segmenter(picture(INSIDE, noise=0.3), estimator=estimator)
        segmenter.update(MARKERS)
        return segmenter.object_map_[INSIDE, 0].mean()

    assert membership(GaussianNB()) > membership(Contrary()) + 0.1


def test_a_deadline_around_an_update_keeps_the_last_state(monkeypatch):
    segmenter = Segmenter(IMAGE, estimator=Watched())
    labels, deadline = segmenter.update(MARKERS), Deadline()
    monkeypatch.setattr(Watched, "before_fit", lambda _: deadline.cancel())
    with pytest.raises(DeadlineExceeded), deadline:
        segmenter.update(MARKERS * 2)
    assert segmenter.labels_ is labels
    assert_array_equal(segmenter.markers_, MARKERS)


class Watched(GaussianNB):
    sizes: ClassVar[list] = []
    before_fit = staticmethod(lambda: None)

    def fit(self, X, y):
        self.before_fit()
        self.sizes.append(len(X))
        return super().fit(X, y)


def test_a_slow_classifier_gets_fewer_rows(clock, monkeypatch):
    markers, largest = np.where(INSIDE, 3, 7), []
    for seconds in (0, 0.3):
        monkeypatch.setattr(Watched, "sizes", [])
        monkeypatch.setattr(Watched, "before_fit", lambda _, s=seconds: clock.advance(s))
        segmenter = Segmenter(IMAGE, estimator=Watched())
        segmenter.update(markers)
        assert segmenter.report_.elapsed <= 1
        largest.append(max(Watched.sizes))
    assert largest[0] > 4 * largest[1]


def test_an_interrupted_update_keeps_the_last_state(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    segmenter = Segmenter(IMAGE, estimator=Watched())
    labels = segmenter.update(MARKERS)
    monkeypatch.setattr(Watched, "before_fit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        segmenter.update(MARKERS * 2)
    assert_array_equal(segmenter.update(MARKERS), labels)


@pytest.mark.parametrize(
    ("shape", "tolerance", "slab"), [((701, 1003), 5e-5, 2**14), ((70, 81, 93), 5e-4, 2**18)]
)
def test_coarse_to_fine_finds_the_border(shape, tolerance, slab, monkeypatch, slow_machine):
    """Unrefined, over ten times as many pixels are wrong."""
    monkeypatch.setattr("timedlearn.segmentation._refine._SLAB_PIXELS", slab)
    inside, markers = ball(shape)
    markers[(-2,) * len(shape)], markers[(-1,) * len(shape)] = 3, 7  # rivals for one coarse pixel
    segmenter = Segmenter(
        picture(inside, noise=0.01).astype(np.float32), time_limit=0.05, reach="connected"
    )
    labels = segmenter.update(markers)
    assert segmenter.report_.resolution == "coarse-to-fine"
    assert segmenter.report_.block == (2,) * len(shape)
    wrong = (labels == 3) != inside
    wrong[tuple(slice(-length // 20, None) for length in shape)] = False  # the rivals' corner
    assert np.count_nonzero(wrong) < tolerance * inside.size
    assert_array_equal(labels[markers > 0], markers[markers > 0])
    assert segmenter.weights_.shape == segmenter.object_map_.shape[:-1] == shape


def test_a_thin_part_survives_refinement(slow_machine):
    inside, markers = ball((700, 1000))
    inside[348:352, :500] = True
    segmenter = Segmenter(inside, time_limit=0.05)
    markers[350, :40] = 3
    assert_array_equal(segmenter.update(markers)[:, 70:190] == 3, inside[:, 70:190])


def test_out_of_time_gives_the_coarse_result_and_a_warning(clock, slow_machine):
    inside, markers = ball((700, 1000))
    segmenter = Segmenter(inside, time_limit=1e-6)
    clock.tick = 1e-3
    with pytest.warns(DeadlineWarning, match="over its limit"):
        labels = segmenter.update(markers)
    assert segmenter.report_.resolution == "coarse"
    assert iou(labels == 3, inside) > 0.98


def test_threads_and_limit_do_not_change_the_result():
    inside, markers = ball((321, 481))
    image = picture(inside, noise=0.3)
    one, two = Segmenter(image, n_jobs=1), Segmenter(image, n_jobs=2, time_limit=None)
    assert_array_equal(one.update(markers), two.update(markers))
    assert_array_equal(one.weights_, two.weights_)


def test_no_array_is_shared_with_the_caller():
    image, markers = picture(INSIDE, 70), MARKERS.copy()
    segmenter = Segmenter(image)
    image[:] = 0
    labels = segmenter.update(markers)
    assert_array_equal(markers, MARKERS)
    assert iou(labels == 3, INSIDE) > 0.98
    expected, costs = labels.copy(), segmenter.costs_.copy()
    for array in (labels, markers, segmenter.costs_, segmenter.weights_, segmenter.classes_):
        array[:] = 0
    for twin in (segmenter, copy.copy(segmenter), pickle.loads(pickle.dumps(segmenter))):
        assert_array_equal(twin.update(MARKERS), expected)
        assert_array_equal(twin.costs_, costs)


@pytest.mark.parametrize(
    ("markers", "message"),
    [
        (0 * MARKERS, "no markers"),
        (MARKERS.T, r"shape \(60, 80\); got \(80, 60\)"),
        (np.dstack([MARKERS] * 3), "shape"),
        (-MARKERS, "positive elsewhere; got -7"),
        (MARKERS / 2, "integers; got 3.5"),
        (np.where(INSIDE, np.nan, 1), "integers; got nan"),
        (None, "real numbers; got NoneType"),
    ],
)
def test_bad_markers_keep_the_last_state(markers, message):
    segmenter = Segmenter(IMAGE)
    labels = segmenter.update(MARKERS)
    with pytest.raises(ValueError, match=message):
        segmenter.update(markers)
    assert segmenter.labels_ is labels
    assert_array_equal(segmenter.update(MARKERS), labels)
    assert segmenter.report_.method == "differential"


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.where(INSIDE, np.nan, 0), {}, r"NaN, first at \(13, 33\)"),
        (np.where(INSIDE, -np.inf, 0), {}, "infinity"),
        (np.zeros(9), {}, "2 or 3 axes"),
        (np.zeros((0, 9)), {}, "empty"),
        (np.zeros((9, 9, 0)), {}, "empty"),
        ("photo.jpg", {}, "real numbers; got str"),
        (IMAGE * 1j, {}, "complex"),
        (np.broadcast_to(0, (10**5, 10**5, 3)), {}, "too large.*134,217,728"),
        (np.broadcast_to(0, (10**4, 10**4, 99)), {}, "too large.*536,870,912"),
        (IMAGE, {"channel_axis": 3}, "channel_axis"),
        (INSIDE, {"channel_axis": 0}, "2 or 3 axes"),
        (IMAGE, {"time_limit": 0}, "time_limit"),
        (IMAGE, {"reach": "far"}, "reach must be one of"),
        (IMAGE, {"spacing": (1, 2, 3)}, "spacing must be"),
        (IMAGE, {"spacing": (1, 0)}, "spacing must be"),
        (IMAGE, {"rgb": "yes"}, "rgb must be"),
        (INSIDE, {"rgb": True}, "3 or 4 channels"),
        (IMAGE, {"n_jobs": 0}, "n_jobs"),
        (IMAGE, {"estimator": "svm"}, "estimator"),
        (IMAGE, {"features": IMAGE[1:]}, "features must have the image's shape"),
        (IMAGE, {"features": IMAGE * np.nan}, "features contains NaN"),
    ],
)
def test_bad_set_up(image, options, message):
    with pytest.raises(ValueError, match=message):
        Segmenter(image, **options)


def test_no_result_before_the_first_update():
    with pytest.raises(AttributeError, match="call update"):
        _ = Segmenter(IMAGE).object_map_


@pytest.mark.parametrize(("strokes", "floor"), [(1, 0.79), (2, 0.9)])
def test_overlap_on_photographs(shared, strokes, floor):
    read = pytest.importorskip("PIL.Image").open
    folder, scores = shared / "data" / "scribbles", []
    for path in (folder / "images").glob("*.jpg"):
        markers = read(folder / f"scribbles-set-{strokes}" / f"{path.stem}-anno.png")
        truth = np.array(read(folder / "ground-truth" / f"{path.stem}.png").convert("L"))
        found = Segmenter(read(path)).update(markers) == 1
        scores.append(iou(found & (truth != 128), truth == 255))
    assert len(scores) == 20
    assert np.mean(scores) >= floor
