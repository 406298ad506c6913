"""Other libraries' exact neighbour searches, each as (rows, queries, k) -> distances."""

import functools
import importlib.util

import numpy as np


def _pykdtree(X, queries, k):
    from pykdtree.kdtree import KDTree

    return KDTree(X).query(queries, k)[0].reshape(-1, k)


def _faiss(X, queries, k):
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return np.sqrt(index.search(queries, k)[0].clip(0))


def _intelex(X, queries, k):
    from sklearnex.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors(queries)[0]


def _scikit_learn(X, queries, k):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k).fit(X).kneighbors(queries)[0]


def _on_unit_rows(search, X, queries, k):
    """Search by cosine distance in the way that is fastest for a peer: as a Euclidean one."""
    X, queries = (
        rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] for rows in (X, queries)
    )
    return search(X, queries, k) ** 2 / 2


def by_matrix_product(metric):
    """Return the installed peers that suit wide rows, for "euclidean" or "cosine"."""
    searches = installed(np.inf)
    if metric == "cosine":
        return {name: functools.partial(_on_unit_rows, each) for name, each in searches.items()}
    return searches


def installed(width):
    """Return the installed peers that accept rows of this width."""
    peers = {
        "pykdtree": ("pykdtree", _pykdtree),
        "faiss": ("faiss", _faiss),
        "intelex": ("sklearnex", _intelex),
        "scikit-learn": ("sklearn", _scikit_learn),
    }
    if width > 127:
        del peers["pykdtree"]
    return {
        name: search for name, (module, search) in peers.items() if importlib.util.find_spec(module)
    }
