"""Rows of hundreds of features, shuffled and float32. A set whose source is absent is skipped.

Embedding takes a minute, so the sentences are kept in TIMEDLEARN_CACHE, or else in build/.
"""

import functools
import gzip
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
WORDNET = Path("/usr/share/wordnet")  # Debian's wordnet-base
SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"
N_SENTENCES = 10_000


def _needs(path):
    if not path.exists():
        pytest.skip(f"{path} is not installed")
    return path


@functools.cache
def fashion(part="train"):
    """Return the 60,000 images of "train" or the 10,000 of "t10k", and their labels."""
    images = gzip.decompress((_needs(FASHION) / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
    return X.astype(np.float32), np.frombuffer(labels, np.uint8, offset=8)


def _wrist_windows(length):
    """Cut seglearn's smartwatch recordings, six channels at 50 Hz, into 20,000 windows."""
    package = importlib.util.find_spec("seglearn") or pytest.skip("seglearn is not installed")
    file = Path(package.origin).with_name("data") / "watch_dataset.npy"
    recordings = np.load(file, allow_pickle=True).item()["X"]
    windows = np.concatenate(
        [np.lib.stride_tricks.sliding_window_view(x, length, axis=0)[::8] for x in recordings]
    )
    return np.random.default_rng(0).permutation(windows)[:20_000]


def _wrist_spectra():
    spectra = np.log1p(abs(np.fft.rfft(_wrist_windows(64)))).reshape(20_000, -1)
    return (spectra - spectra.mean(axis=0)) / spectra.std(axis=0)


def _sentences():
    file = Path(os.environ.get("TIMEDLEARN_CACHE", ROOT / "build")) / "sentences.npy"
    if not file.exists():
        lines = (_needs(WORDNET) / "data.noun").read_text().splitlines()
        glosses = {line.partition("| ")[2].split(";")[0].strip() for line in lines}
        texts = sorted(gloss for gloss in glosses if 4 <= len(gloss.split()) <= 9)
        file.parent.mkdir(exist_ok=True)
        np.save(file, _embed(np.random.default_rng(0).choice(texts, N_SENTENCES, False).tolist()))
    return np.load(file)


def _embed(texts):
    download = pytest.importorskip("huggingface_hub").hf_hub_download
    model = pytest.importorskip("onnxruntime").InferenceSession(
        download(SENTENCE_MODEL, "onnx/model.onnx")
    )
    tokenizer = pytest.importorskip("tokenizers").Tokenizer.from_file(
        download(SENTENCE_MODEL, "tokenizer.json")
    )
    tokens = [text.ids[: sum(text.attention_mask)] for text in tokenizer.encode_batch(texts)]
    lengths, rows = np.array([len(ids) for ids in tokens]), np.empty((len(texts), 384))
    for length in np.unique(lengths):  # texts of one length need no padding
        batch = np.flatnonzero(lengths == length)
        ids = np.array([tokens[text] for text in batch])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        rows[batch] = model.run(None, inputs)[0].mean(axis=1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


REAL = {
    "pixels": lambda: fashion()[0][:20_000],
    "small pixels": lambda: fashion()[0][-20_000:].reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)),
    "sentences": _sentences,
    "short motions": lambda: _wrist_windows(20),
    "long motions": lambda: _wrist_windows(256),
    "motion spectra": _wrist_spectra,
}


@functools.cache
def wide_work(name):
    """Return half of a set in `REAL` to search among, and the other half as queries."""
    X = REAL[name]()
    return np.split(np.ascontiguousarray(X.reshape(len(X), -1), np.float32), 2)
