"""Data sets by name: scikit-learn's small ones, and the five of Saito et al. (2015).

scikit-learn fetches Covertype. The other four come from the LIBSVM collection, whose parts add up
to the sizes that the paper gives, and are kept in scikit-learn's data folder too.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import urlopen

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets

from timedlearn._output import atomic_write
from timedlearn.io._data.content import read_bytes, unpack
from timedlearn.io._data.libsvm import read_matrix
from timedlearn.io._data.sheet import MAX_BYTES, Options, Sheet, array_sheet

LIBSVM_SITE = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets"
_SILENCE_SECONDS = 30


class _Download(NamedTuple):
    features: int
    #: The rows of each file.
    parts: dict[str, int]


BUNDLED = ("digits", "iris", "wine", "breast-cancer")
DOWNLOADS = {
    "cod-rna": _Download(
        8, {"binary/cod-rna": 59_535, "binary/cod-rna.t": 271_617, "binary/cod-rna.r": 157_413}
    ),
    "connect-4": _Download(126, {"multiclass/connect-4": 67_557}),
    "ijcnn1": _Download(22, {"binary/ijcnn1.bz2": 49_990, "binary/ijcnn1.t.bz2": 91_701}),
    "sensit": _Download(
        100,
        {"multiclass/vehicle/combined.bz2": 78_823, "multiclass/vehicle/combined.t.bz2": 19_705},
    ),
}
NAMES = (*BUNDLED, "covertype", *DOWNLOADS)
_ALIASES = {"ijcnn": "ijcnn1", "covtype": "covertype", "sensitvehicle": "sensit"}


def known_name(text: str) -> str | None:
    """Return the name that `text` spells, whatever its case and dashes."""
    spellings = {name.replace("-", ""): name for name in NAMES} | _ALIASES
    return spellings.get(text.lower().replace("-", "").replace("_", ""))


def named_sheet(name: str) -> Sheet:
    """Open a data set, downloading it on first use."""
    if name in BUNDLED:
        bunch = getattr(datasets, f"load_{name.replace('-', '_')}")()
        labels = bunch.target_names[bunch.target]
        return array_sheet(name, bunch.data, labels, list(map(str, bunch.feature_names)))
    if name == "covertype":
        bunch = _covertype()
        return array_sheet(name, bunch.data, bunch.target, list(bunch.feature_names))
    parts = [_part(name, path) for path in DOWNLOADS[name].parts]
    X, y = map(np.concatenate, zip(*parts, strict=True))
    return array_sheet(name, X, y)


def _covertype() -> Any:
    try:
        return datasets.fetch_covtype(download_if_missing=False)
    except OSError:
        advice = (
            f"copy the folder {Path(datasets.get_data_home(), 'covertype')} from a machine that "
            "has it, or give the path of UCI's covtype.data.gz in place of the name"
        )
    with _downloading("covertype", advice):
        return datasets.fetch_covtype(n_retries=1)


def _part(name: str, path: str) -> tuple[NDArray[Any], NDArray[Any]]:
    features, parts = DOWNLOADS[name]
    site = os.environ.get("TIMEDLEARN_MIRROR", LIBSVM_SITE).rstrip("/")
    folder = Path(datasets.get_data_home(), "timedlearn", name)
    file = folder / Path(path).name
    is_new = not file.exists()
    if is_new:
        urls = ", ".join(f"{site}/{each}" for each in parts)
        with _downloading(f"{name} ({file.name})", f"save {urls} in the folder {folder}"):
            folder.mkdir(parents=True, exist_ok=True)
            with (
                urlopen(f"{site}/{path}", timeout=_SILENCE_SECONDS) as reply,
                atomic_write(file) as copy,
            ):
                copy.write(reply.read())
    try:
        data = unpack(str(file), read_bytes(str(file), MAX_BYTES), MAX_BYTES)
        X, y, _ = read_matrix(str(file), data, Options(n_features=features, zero_based=False))
        if y is None or len(y) != parts[path]:
            raise ValueError(f"{file} has {len(X):,} rows, not {parts[path]:,} with labels.")
    except ValueError as error:
        if not is_new:
            raise ValueError(f"{error} Delete the file to have it downloaded again.") from None
        file.unlink()  # a proxy's error page, say, must not stay in the cache
        raise OSError(f"The download of {name} is not the expected data: {error}") from None
    return X, y


@contextmanager
def _downloading(what: str, advice: str) -> Iterator[None]:
    print(f"Downloading {what}...", file=sys.stderr, flush=True)
    try:
        yield
    except (OSError, HTTPException) as error:
        raise OSError(
            f"Could not download {what}: {error}. If this machine is offline, {advice}. The sets "
            f"{', '.join(BUNDLED)} need no download."
        ) from None
