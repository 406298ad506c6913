"""The learning loop against another build of timedlearn, such as the last release.

TIMEDLEARN_BASELINE names that build's checkout, built in place. Each build runs in a process
of its own, and the two take turns.
"""

import json
import os
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from sklearn.metrics import f1_score

from bench.support import PAPER_SETS, halves
from tests.support import ROOT
from timedlearn import TimedLearner

SEEDS = range(int(os.environ.get("TIMEDLEARN_BENCH_SEEDS", 3)))


def serve(name):
    """Answer each line of settings with a score and the seconds taken."""
    X, y, X_test, y_test = halves(name)
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        start = time.perf_counter()
        learner = TimedLearner(**json.loads(line)).fit(X, y)
        seconds = time.perf_counter() - start
        score = f1_score(y_test, learner.predict(X_test), average="macro")
        print(json.dumps([score, seconds]), flush=True)


def start(name, folder):
    paths = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH"), str(ROOT)]))
    return subprocess.Popen(
        [sys.executable, "-c", f"from {__name__} import serve; serve({name!r})"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": paths},
    )


def ask(build, **settings):
    print(json.dumps(settings), file=build.stdin, flush=True)
    return json.loads(build.stdout.readline())


@pytest.mark.parametrize("name", PAPER_SETS)
def test_one_second_against_the_baseline(benchmark, record, name):
    if not (folder := os.environ.get("TIMEDLEARN_BASELINE")):
        pytest.skip("set TIMEDLEARN_BASELINE to another build's checkout")
    with start(name, None) as ours, start(name, os.path.join(folder, "src")) as theirs:
        benchmark.pedantic(lambda: [ask(each, time_limit=0.1) for each in (ours, theirs)], rounds=1)
        for selection in "errors", "auto":
            runs = np.array(
                [
                    [ask(build, selection=selection, random_state=seed) for build in (ours, theirs)]
                    for seed in SEEDS
                ]
            )
            scores, longest = runs[..., 0].mean(axis=0), runs[..., 1].max(axis=0)
            assert scores.min() > 0.4
            record(
                "OPF in 1 s, against the baseline build",
                set=name,
                selection=selection,
                macro_f1=scores[0],
                baseline=scores[1],
                longest=longest[0],
                baseline_longest=longest[1],
            )
