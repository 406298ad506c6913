"""Segmentation beside OpenCV's GrabCut and scikit-image's random walker, at default settings."""

import functools
import json
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import ndimage

from bench import strokes as generated
from bench.support import best_time
from tests.segmentation.support import slide, slide_strokes
from tests.support import ROOT, shared_folder
from timedlearn import Segmenter

Image = pytest.importorskip("PIL.Image")

OBJECT, BACKGROUND = 1, 2
STROKES = {"sparse": 1, "fuller": 2}
IOU_FLOORS = {"sparse": 0.79, "fuller": 0.90}
CORRECTIONS = 5


@functools.cache
def published(strokes):
    """Return (image, markers, truth) by file name. The even ones are the tuning half."""
    folder = shared_folder() / "data" / "scribbles"
    return [
        (
            np.array(Image.open(path)),
            np.array(Image.open(folder / f"scribbles-set-{STROKES[strokes]}/{path.stem}-anno.png")),
            np.array(Image.open(folder / f"ground-truth/{path.stem}.png").convert("L")),
        )
        for path in sorted((folder / "images").glob("*.jpg"))
    ]


def iou(found, truth):
    """Intersection over union, with the uncertain border left out."""
    found, wanted = found & (truth != 128), truth == 255
    return (found & wanted).sum() / (found | wanted).sum()


def ours(image, markers):
    return Segmenter(image).update(markers) == OBJECT


def grabcut(image, markers):
    cv2 = pytest.importorskip("cv2")
    cv2.setRNGSeed(0)
    mask = np.array([cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD], np.uint8)[markers]
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(image, mask, None, *models, 5, cv2.GC_INIT_WITH_MASK)
    return (mask == cv2.GC_FGD) | (mask == cv2.GC_PR_FGD)


def random_walker(image, markers):
    walk = pytest.importorskip("skimage.segmentation").random_walker
    return walk(image / 255, markers, mode="bf", channel_axis=-1) == OBJECT


def timed(work, *args):
    start = time.perf_counter()
    return work(*args), time.perf_counter() - start


def correct(markers, found, truth):
    """Dab a brush on the deepest point of the largest mistake, as a user would."""
    depths = [
        ndimage.distance_transform_edt(np.pad(wrong, 1))[1:-1, 1:-1]
        for wrong in (~found & (truth == 255), found & (truth == 0))
    ]
    which, y, x = np.unravel_index(np.argmax(depths), (2, *truth.shape))
    rows, columns = np.ogrid[: truth.shape[0], : truth.shape[1]]
    brush = (abs(rows - y) <= 2) & (abs(columns - x) <= 20) & (depths[which] > 0)
    return np.where(brush, np.uint8((OBJECT, BACKGROUND)[which]), markers)


def corrections(strokes):
    """Return the method and seconds of each corrective stroke, and the mean IoU after them."""
    updates, scores = [], []
    for image, markers, truth in published(strokes):
        segmenter = Segmenter(image)
        labels = segmenter.update(markers)
        for _ in range(CORRECTIONS):
            markers = correct(markers, labels == OBJECT, truth)
            labels, seconds = timed(segmenter.update, markers)
            updates.append((segmenter.report_.method, seconds))
        scores.append(iou(labels == OBJECT, truth))
    return updates, np.mean(scores)


@pytest.mark.parametrize("strokes", STROKES)
def test_scribbles(benchmark, record, strokes):
    benchmark.pedantic(ours, published(strokes)[0][:2], rounds=5, warmup_rounds=1)
    runs = {method: [] for method in (ours, grabcut, random_walker)}
    for image, markers, truth in published(strokes):  # in turn, so that all meet the same machine
        for method, results in runs.items():
            found, taken = timed(method, image, markers)
            results.append((iou(found, truth), taken))
    seconds, overlap = {}, {}
    for method, results in runs.items():
        scores, times = np.transpose(results)
        seconds[method], overlap[method] = times.mean(), scores.mean()
        record(
            "Segmentation: first result, set-up included",
            strokes=strokes,
            method=method.__name__,
            IoU=overlap[method],
            floor=IOU_FLOORS[strokes] if method is ours else "",
            **{"tuning half": np.mean(scores[::2]), "other half": np.mean(scores[1::2])},
            ms=1000 * seconds[method],
            **{"x ours (GrabCut's floor: 20)": seconds[method] / seconds[ours]},
        )
    assert overlap[ours] >= IOU_FLOORS[strokes]

    updates, score = corrections(strokes)
    for kind in ("differential", "full", "either"):
        if times := [taken for method, taken in updates if kind in (method, "either")]:
            record(
                f"Segmentation: {CORRECTIONS} corrective strokes on each image",
                strokes=strokes,
                method=kind,
                count=len(times),
                ms=1000 * np.mean(times),
                **{"GrabCut x ours (floor: 30)": seconds[grabcut] / np.mean(times)},
                **{"IoU after": score if kind == "either" else ""},
            )
    assert score > overlap[ours]


@pytest.mark.parametrize("make", [generated.random_strokes, generated.corner_strokes])
def test_generated_strokes(benchmark, record, make):
    """Floors: 0.03 above GrabCut with random strokes, and level with it with one in a corner."""

    def connected(image, markers):
        return Segmenter(image, reach="connected").update(markers) == OBJECT

    def scores_of(method):
        return [
            np.mean([iou(method(image, make(truth, (index, seed))), truth) for seed in range(3)])
            for index, (image, _, truth) in enumerate(published("sparse"))
        ]

    for method in (ours, connected, grabcut):
        scores = benchmark.pedantic(scores_of, (ours,)) if method is ours else scores_of(method)
        halves = {"tuning half": np.mean(scores[::2]), "other half": np.mean(scores[1::2])}
        cells = {"method": method.__name__, "IoU": np.mean(scores), **halves}
        record("Segmentation: generated strokes, 3 seeds", strokes=make.__name__, **cells)


def test_slides(benchmark, record):
    """Floor: strokes on the first of ten slides give an IoU of 0.9 on the others."""
    (first, cells), *others = map(slide, range(10))
    segmenter = Segmenter(first)
    segmenter.update(slide_strokes(cells))
    found = benchmark.pedantic(lambda: [segmenter.predict(image) for image, _ in others])
    scores = [
        iou(labels == OBJECT, 255 * (cells > 0))
        for labels, (_, cells) in zip(found, others, strict=True)
    ]
    record("Segmentation: nine other slides", IoU=np.mean(scores), least=min(scores))


def camera_session():
    """Print what a session on 12 megapixels takes; run in a process of its own, for its memory."""
    image, markers, truth = published("fuller")[2]
    size, rng = (4000, 3000), np.random.default_rng(0)
    image = np.array(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
    for row in image:  # a sensor's noise
        row[:] = row // 8 * 7 + rng.integers(0, 24, row.shape)
    markers, truth = (
        np.array(Image.fromarray(each).resize(size, Image.Resampling.NEAREST))
        for each in (markers, truth)
    )
    marked = rng.permutation(np.flatnonzero(markers))[:50_000]
    first = np.zeros(markers.shape, np.int64)
    first.ravel()[marked] = markers.ravel()[marked]

    segmenter, set_up = timed(Segmenter, image)
    seconds = [timed(segmenter.update, first)[1]]
    score, resolutions = iou(segmenter.labels_ == OBJECT, truth), {segmenter.report_.resolution}
    for top in range(100, 3000, 300):  # strokes come and go
        first[top : top + 20, 50:550] = BACKGROUND
        first[top - 300 : top - 280] = 0
        seconds.append(timed(segmenter.update, first)[1])
        resolutions.add(segmenter.report_.resolution)
    with open("/proc/self/status") as status:  # ru_maxrss would count the parent's memory too
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    result = {
        "set-up s": set_up,
        "first update s": seconds[0],
        "slowest s (limit: 1)": max(seconds),
    }
    result |= {"median s": np.median(seconds), "peak MB (limit: 1000)": peak * 1024 / 1e6}
    print(json.dumps(result | {"IoU": score, "resolution": ", ".join(sorted(resolutions))}))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_twelve_megapixels(benchmark, record):
    shared_folder()
    code = "from bench.test_segmentation import camera_session; camera_session()"
    run = functools.partial(subprocess.check_output, [sys.executable, "-c", code], cwd=ROOT)
    result = json.loads(benchmark.pedantic(run, rounds=1))
    record("Segmentation: 12 megapixels, 50,000 marked pixels, 11 updates", **result)
    assert result["IoU"] > 0.7


@pytest.mark.parametrize("side", [128, 256])
def test_volume(benchmark, record, side):
    z, y, x = np.ogrid[:side, :side, :side]
    ball = (z - side / 2) ** 2 + (y - side / 2) ** 2 + (x - side / 2) ** 2 < (side / 3) ** 2
    volume = np.random.default_rng(0).integers(0, 400, ball.shape, np.uint16) + ball * np.uint16(
        500
    )
    markers = np.zeros(ball.shape, np.uint8)
    markers[side // 2, side // 2, side // 3 : side // 2], markers[2, 2] = OBJECT, BACKGROUND
    segmenter = Segmenter(volume)
    update = functools.partial(segmenter.update, markers, relearn=True)
    score = iou(benchmark.pedantic(update, rounds=1) == OBJECT, ball * 255)
    cells = {"update s": best_time(update, 2), "resolution": segmenter.report_.resolution}
    record("Segmentation: a noisy ball in a volume", voxels=f"{side}^3", IoU=score, **cells)
    assert score > 0.95
