"""What every `fit` shares: it is whole or absent, and it seeds the estimators inside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sklearn.base import clone

Model = TypeVar("Model")


def draft_of(model: Model) -> Model:
    """Return a shallow copy to work on. Replace its arrays; never change one in place."""
    draft = object.__new__(type(model))
    vars(draft).update(vars(model))
    return draft


def adopt(model: Any, draft: Any) -> None:
    """Give `model` the state of `draft`, in one move that no other thread can see half of."""
    model.__dict__ = dict(vars(draft))


@contextmanager
def drafting(model: Model) -> Iterator[Model]:
    """Yield a draft that `model` adopts if the block ends well: a failed fit changes nothing."""
    draft = draft_of(model)
    yield draft
    adopt(model, draft)


def seeded(estimator: Any, seed: int) -> Any:
    """Return the estimator, or a clone with `seed` for every `random_state` in it that is None."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    unset = [
        name
        for name, value in parameters.items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed % 2**31)) if unset else estimator
