"""What every `fit` shares: it is whole or absent, and it seeds the estimators inside it."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import MethodType
from typing import Any, TypeVar, cast

from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError

from timedlearn._runtime.capabilities import weight_keyword

Model = TypeVar("Model")
Method = TypeVar("Method", bound=Callable[..., Any])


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


class weights_if:
    """Decorate a wrapper's `fit`, whose signature then shows `sample_weight` only if it is taken.

    Bagging, AdaBoost and scikit-learn's checks read the signature to decide whether to pass it.
    """

    def __init__(self, is_taken: Callable[[Any], Any]) -> None:
        self._is_taken = is_taken

    def __call__(self, fit: Method) -> Method:
        @functools.wraps(fit)
        def unweighted(*arguments: Any, **keywords: Any) -> Any:
            return fit(*arguments, **keywords)

        signature = inspect.signature(fit)
        shown = [each for name, each in signature.parameters.items() if name != "sample_weight"]
        vars(unweighted)["__signature__"] = signature.replace(parameters=shown)
        self._fit, self._unweighted = fit, unweighted
        return cast(Method, self)

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self._fit
        return MethodType(self._fit if self._is_taken(model) else self._unweighted, model)


def fit_weighted(estimator: Any, X: Any, y: Any, weights: Any, method: str = "fit") -> None:
    """Fit with these weights, or with None. A pipeline's last step gets them.

    Under metadata routing, a pipeline whose steps have all said whether they want them is obeyed.
    """
    fit = getattr(estimator, method)
    if weights is None:
        fit(X, y)
        return
    if get_config()["enable_metadata_routing"]:
        with suppress(UnsetMetadataPassedError):
            fit(X, y, sample_weight=weights)
            return
    with config_context(enable_metadata_routing=False):
        fit(X, y, **{str(weight_keyword(estimator)): weights})


def seeded(estimator: Any, seed: int) -> Any:
    """Return the estimator, or a clone with `seed` for every `random_state` in it that is None."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    unset = [
        name
        for name, value in parameters.items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed % 2**31)) if unset else estimator
