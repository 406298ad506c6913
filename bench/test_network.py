"""NetworkClassifier beside the same network in PyTorch, and beside scikit-learn's MLP."""

import itertools
import time

import numpy as np
import pytest
from sklearn.metrics import f1_score, log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from bench.support import halves, in_turns
from bench.tables import TWELVE, load
from timedlearn import NetworkClassifier

pytestmark = pytest.mark.filterwarnings("ignore::timedlearn.learning.DeadlineWarning")


def train_in_torch(X, y, shape, batch, n_epochs):
    """Train the same inputs and layers with fused AdamW, and keep no average of the weights."""
    import torch

    sizes, numbers = shape.sizes, torch.tensor(shape.inputs.sines.astype(int))
    assert sizes[0] == X.shape[1] + len(numbers)
    layers = [
        part
        for fans in itertools.pairwise(sizes)
        for part in (torch.nn.Linear(*fans), torch.nn.ReLU())
    ]
    body = torch.nn.Sequential(*layers[:-1])
    scales = torch.ones(sizes[0], requires_grad=True)
    waves = torch.randn(2, len(numbers), requires_grad=True)
    optimiser = torch.optim.AdamW([scales, waves, *body.parameters()], 0.01, fused=True)
    X, y = torch.tensor(X), torch.tensor(np.unique(y, return_inverse=True)[1])
    for _ in range(n_epochs):
        for rows in torch.randperm(len(y)).split(batch):
            inputs = X[rows]
            if len(numbers):
                sines = torch.sin(torch.addcmul(waves[1], waves[0], inputs[:, numbers]))
                inputs = torch.cat([inputs, sines], 1)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(body(inputs * scales), y[rows]).backward()
            optimiser.step()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("name", "hidden", "n_frequencies", "batch"),
    [
        ("cod-rna", (96, 64), 4, 256),
        ("cod-rna", (96, 64), 0, 256),
        ("covertype", (96, 64), 4, 256),
        ("covertype", (256, 256), 4, 256),
    ],
)
def test_rows_a_second(benchmark, record, name, hidden, n_frequencies, batch, threads):
    """Ours is all of `fit`, from the raw array. PyTorch's is the loop alone, on scaled rows."""
    torch = pytest.importorskip("torch")
    torch.set_num_threads(threads)
    X, y = (part[:30_000] for part in halves(name)[:2])
    n_epochs = 2 if hidden[0] > 100 else 6
    model = NetworkClassifier(
        max_iter=n_epochs,
        hidden=hidden,
        n_frequencies=n_frequencies,
        batch_size=batch,
        early_stopping=False,
        n_jobs=threads,
        random_state=0,
    )
    shape = model.fit(X, y).network_.shape
    columns = np.ascontiguousarray(X[:, shape.inputs.numbers])
    ours, theirs = in_turns(
        benchmark,
        2,
        lambda: model.fit(X, y),
        lambda: train_in_torch(columns, y, shape, batch, n_epochs),
    )
    record(
        "Rows trained a second",
        table=name,
        shape="-".join(map(str, shape.sizes)),
        batch=batch,
        threads=threads,
        ours=round(n_epochs * len(y) / ours),
        PyTorch=round(n_epochs * len(y) / theirs),
        ratio=theirs / ours,
        floor=5,
    )


@pytest.mark.parametrize("name", TWELVE)
def test_one_second(benchmark, record, name):
    """scikit-learn's MLP gets scaled 0/1 columns for free, and finishes the chunk it has begun."""
    import pandas as pd

    X, y, X_test, y_test = load(name)
    model = NetworkClassifier(time_limit=1, n_jobs=2, random_state=0)
    benchmark.pedantic(model.fit, (X, y), rounds=1)
    both = pd.get_dummies(pd.concat(map(pd.DataFrame, (X, X_test)))).astype("f4")
    rows, test_rows = np.split(np.nan_to_num(StandardScaler().fit_transform(both)), [len(y)])
    peer, end = MLPClassifier((96, 64), random_state=0), time.perf_counter() + 1
    for start in itertools.cycle(range(0, len(y), 10_000)):
        peer.partial_fit(
            rows[start : start + 10_000], y[start : start + 10_000], classes=model.classes_
        )
        if time.perf_counter() > end:
            break
    is_known, cells = np.isin(y_test, model.classes_), {}
    for title, proba in (
        ("", model.predict_proba(X_test)),
        ("MLP ", peer.predict_proba(test_rows)),
    ):
        cells[f"{title}macro-F1"] = f1_score(
            y_test, model.classes_[proba.argmax(axis=1)], average="macro"
        )
        cells[f"{title}log loss"] = log_loss(
            y_test[is_known], proba[is_known], labels=model.classes_
        )
    record("The network in one second", table=name, seconds=model.elapsed_, **cells)
