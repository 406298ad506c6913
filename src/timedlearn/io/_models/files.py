"""`save` and `load`: a model's values (see `values`) in a sealed archive (see `archive`)."""

import os
from collections.abc import Collection
from typing import Any

import sklearn
from sklearn.utils.validation import check_is_fitted

from timedlearn import __version__
from timedlearn._output import StrPath
from timedlearn.io import _libopf
from timedlearn.io._bytes import ZIP
from timedlearn.io._models.archive import MANIFEST, read_archive, write_archive
from timedlearn.io._models.classes import is_ours
from timedlearn.io._models.values import Reader, Writer


def save(model: Any, path: StrPath) -> None:
    """Save a fitted model in a file that later releases can load.

    The file appears whole or not at all. Functions cannot be stored, so a `callback` or a callable
    `scoring` returns to its default, with a warning.

    Parameters
    ----------
    model : estimator or Segmenter
        One of ours, a scikit-learn estimator (stored by skops), or any nesting of the two.
    path : str or path
        Used as given; ``.npz`` is the usual suffix.
    """
    if not _is_model(model):
        raise TypeError(f"save(model, path) needs an estimator first, got {type(model).__name__}.")
    _check_fitted(model)
    writer = Writer()
    written_by = {"timedlearn": __version__, "scikit-learn": sklearn.__version__}
    write_archive(path, {"written_by": written_by, "model": writer.node(model)}, writer.members)


def load(path: StrPath, *, trusted: Collection[str] = ()) -> Any:
    """Load a model that `save` or LibOPF's ``opf_train`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    trusted : list of str
        Full names of further types that a foreign estimator may hold, such as
        "lightgbm.sklearn.LGBMClassifier". Name only those of files whose origin you trust.

    Returns
    -------
    estimator or Segmenter

    Raises
    ------
    ValueError
        If the file is no model, is truncated or altered, has a newer format, or holds a type that
        is not trusted.
    """
    with open(os.fspath(path), "rb") as file:
        return model_from_bytes(os.fsdecode(path), file.read(), trusted)


def is_model_file(path: str) -> bool:
    """Tell a model of either kind from a data set, by the file's first bytes and its size."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(64)
    is_saved = start.startswith(ZIP) and MANIFEST.encode() in start
    return is_saved or _libopf.is_model(start, os.path.getsize(path))


def model_from_bytes(source: str, data: bytes, trusted: Collection[str] = ()) -> Any:
    if _libopf.is_model(data, len(data)) or _libopf.looks_binary(data):
        from timedlearn.io._models.libopf import libopf_model

        return libopf_model(source, data)
    manifest, members = read_archive(source, data)
    has_foreign_parts = any(name.endswith(".skops") for name in members)
    try:
        names = [trusted] if isinstance(trusted, str) else trusted
        model = Reader(members, names, manifest["version"]).value(manifest["model"])
        if not _is_model(model):
            raise ValueError("It holds no estimator.")
        _check_fitted(model)
    except Warning:  # the caller has made warnings into errors
        raise
    except Exception as error:
        # The tree's shape is the file's choice, so any exception here is the file's fault.
        reason = error if isinstance(error, ValueError) else f"It is malformed ({error!r})."
        advice = _version_advice(manifest.get("written_by")) if has_foreign_parts else ""
        raise ValueError(f"{source} cannot be loaded. {reason}{advice}") from error
    return model


def _version_advice(written_by: Any) -> str:
    version = written_by.get("scikit-learn") if isinstance(written_by, dict) else None
    if version in (None, sklearn.__version__):
        return ""
    return (
        f" It holds an estimator of scikit-learn {version!s:.20}, which this one "
        f"({sklearn.__version__}) may be unable to read: install that version, or fit again."
    )


def _is_model(value: Any) -> bool:
    return hasattr(value, "get_params") or is_ours(value)


def _check_fitted(model: Any) -> None:
    if hasattr(model, "fit"):  # anything else knows by itself whether it can be exported
        check_is_fitted(model)
