"""Micrographs beside a baseline in ilastik's manner, at default settings."""

import functools
import json
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest

from bench.micrographs import (
    FOREGROUND,
    SETS,
    Baseline,
    correct,
    f1_of_objects,
    instances,
    iou,
    micrographs,
)
from bench.support import best_time
from tests.support import ROOT
from timedlearn import Segmenter
from timedlearn.segmentation._grid import PIXEL

pytest.importorskip("skimage")

CORRECTIONS = 5
MARGINS = {"drawn": 0.03, "others": 0.05, "corrected": 0.03}  # over the baseline's mean


def scores(method, name):
    """Draw on each image in turn. Return its IoU, the others', and its own once corrected."""
    rows = []
    for image, markers, truth in micrographs(name):
        model = method(image)
        labels = model.update(markers)
        others = [iou(model.predict(x), y) for x, _, y in micrographs(name) if x is not image]
        drawn = iou(labels, truth)
        for _ in range(CORRECTIONS):
            markers = correct(markers, labels, truth)
            labels = model.update(markers)
        rows.append((drawn, np.mean(others), iou(labels, truth)))
    return np.array(rows)


def test_overlap(benchmark, record):
    names = (*SETS, "vessels")
    ours = benchmark.pedantic(lambda: [scores(Segmenter, name) for name in names], rounds=1)
    theirs = [scores(Baseline, name) for name in names]
    for method, found in (("ours", ours), ("baseline", theirs)):
        for part, rows in (("all", slice(None)), ("not tuned on", slice(1, None, 2))):
            means = [each[rows].mean(axis=0) for each in found]
            means.append(np.mean(means[: len(SETS)], axis=0))
            for name, cells in zip((*names, "mean of four"), means, strict=True):
                cells = dict(zip(MARGINS, cells, strict=True))
                record(f"Micrographs: IoU, {part}", set=name, method=method, **cells)
    gains = np.array([(a - b).mean(axis=0) for a, b in zip(ours, theirs, strict=True)])
    assert (gains[: len(SETS)].mean(axis=0) >= list(MARGINS.values())).all()
    assert gains.min() >= -0.01


def timings(method, image, markers, corrected, repeats):
    """Return the seconds to the first result, and for a further stroke."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        model = method(image)
        model.update(markers)
        middle = time.perf_counter()
        model.update(corrected)
        times.append((middle - start, time.perf_counter() - middle))
    return np.min(times, axis=0)


@pytest.mark.parametrize("name", SETS)
def test_speed(benchmark, record, name):
    ours, theirs = [], []
    for image, markers, truth in micrographs(name)[: 1 if name == "em3d" else 4]:
        segmenter = Segmenter(image)
        corrected = correct(markers, segmenter.update(markers), truth)
        (prepared,) = segmenter._images.values()
        whole = tuple(slice(0, length) for length in prepared.grid)
        bank, threads = prepared.bank, prepared.settings.threads

        def describe(bank=bank, values=prepared.values, whole=whole, threads=threads):
            return bank.describe(bank.planes(values, PIXEL, threads), whole, threads)

        filters = best_time(functools.partial(Baseline.describe, image), 2)
        theirs.append([*timings(Baseline, image, markers, corrected, 1), filters])
        ours.append([*timings(Segmenter, image, markers, corrected, 3), best_time(describe, 5)])
    benchmark.pedantic(describe, rounds=1)
    cells = {}
    steps = ("first result (floor: 10)", "further stroke (floor: 20)", "bank (floor: 10)")
    for step, mine, other in zip(steps, np.mean(ours, 0), np.mean(theirs, 0), strict=True):
        cells |= {f"{step.split(' (')[0]}, ms": 1000 * mine, step: other / mine}
    record("Micrographs: our time, and times sooner than the baseline", set=name, **cells)


def test_objects(benchmark, record):
    def f1_of(image, markers, wanted):
        segmenter = Segmenter(image)
        segmenter.update(markers)
        return f1_of_objects(segmenter.objects(FOREGROUND)[0], wanted)

    cases = list(zip(micrographs("nuclei"), instances("nuclei"), strict=True))
    found = benchmark.pedantic(lambda: [f1_of(*case[:2], each) for case, each in cases], rounds=1)
    cells = {"F1 (floor: 0.8)": np.mean(found), "not tuned on": np.mean(found[1::2])}
    record("Micrographs: the nuclei's instances", **cells)
    assert np.mean(found) >= 0.8


def megabytes(name):
    with open("/proc/self/status") as status:  # ru_maxrss would count the parent's memory too
        return next(int(line.split()[1]) for line in status if line.startswith(name)) * 1024 / 1e6


def large_session(limit):
    """Print what 50 megapixels take; run in a process of its own, for its memory."""
    small, strokes, truth = micrographs("nuclei")[0]
    image, markers = np.tile(small, (28, 28)), np.zeros((28 * 256,) * 2, np.uint8)
    markers[:256, :256] = strokes
    result = {"small image's IoU": iou(Segmenter(small).update(strokes), truth)}
    before, start = megabytes("VmRSS"), time.perf_counter()
    segmenter = Segmenter(image, time_limit=limit)
    result["set-up s"] = time.perf_counter() - start
    with warnings.catch_warnings(record=True) as warned:
        labels = segmenter.update(markers)
    result["MB beyond (limit: 2000)"] = megabytes("VmHWM") - before - labels.nbytes / 1e6
    result |= {"update s": segmenter.report_.elapsed, "block": str(segmenter.report_.block)}
    result |= {"warned": bool(warned), "IoU": iou(labels, np.tile(truth, (28, 28)))}
    print(json.dumps(result))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("limit", [None, 1])
def test_fifty_megapixels(benchmark, record, limit):
    micrographs("nuclei")
    code = f"from bench.test_micrographs import large_session; large_session({limit})"
    run = functools.partial(subprocess.check_output, [sys.executable, "-c", code], cwd=ROOT)
    result = json.loads(benchmark.pedantic(run, rounds=1))
    record("Micrographs: the nuclei tiled to 50 megapixels", limit=str(limit), **result)
    assert result["IoU"] > result["small image's IoU"] - 0.02 or (limit and result["warned"])
