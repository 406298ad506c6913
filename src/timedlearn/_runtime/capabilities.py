"""What an estimator declares that it can do. Nothing else in the library asks for its type.

An estimator declares by a method ``_capabilities()``, which its subclasses inherit. A wrapper
derives its answer from its parts, and `capabilities_of` does so for a pipeline.
"""

from typing import Any, NamedTuple

from sklearn.utils.validation import has_fit_parameter


class Capabilities(NamedTuple):
    #: Its fit and predictions meet checkpoints, so a step that runs late can be ended.
    cancellable: bool = False
    #: Some of its time goes to other libraries' code, which runs to its end.
    has_foreign_parts: bool = False
    #: `partial_fit` on a shallow copy equals a fresh fit on all rows so far.
    incremental: bool = False
    #: It has a `time_limit`, and returns its best model when that or its scope ends.
    anytime: bool = False
    #: It takes numbers only, and gives the same model for a frame as for the frame's array.
    numeric: bool = False

    @property
    def always_cancellable(self) -> bool:
        return self.cancellable and not self.has_foreign_parts


def capabilities_of(estimator: Any) -> Capabilities:
    """Return what the estimator declares; one that declares nothing is foreign."""
    if hasattr(estimator, "_capabilities"):
        return estimator._capabilities()
    if steps := _steps(estimator):
        *before, last = (capabilities_of(step) for _, step in steps)
        return Capabilities(
            cancellable=last.cancellable,
            has_foreign_parts=not all(part.always_cancellable for part in (*before, last)),
        )
    return Capabilities(has_foreign_parts=True)


def overrides(estimator: Any, base: type, *methods: str) -> bool:
    """Tell whether a subclass of `base` replaced any of the methods, and so may fit another way."""
    subclasses = (kind for kind in type(estimator).__mro__ if kind not in base.__mro__)
    return any(name in vars(kind) for kind in subclasses for name in methods)


def weight_keyword(estimator: Any) -> str | None:
    """Name the keyword by which `fit` takes sample weights, through pipelines; None if none."""
    prefix, last = last_step(estimator)
    return f"{prefix}sample_weight" if has_fit_parameter(last, "sample_weight") else None


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the end of any nested pipelines, and the prefix that names its parameters."""
    prefix = ""
    while steps := _steps(estimator):
        name, estimator = steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _steps(estimator: Any) -> list[tuple[str, Any]]:
    """List the working steps of a pipeline, scikit-learn's or one like it."""
    steps = estimator.steps if hasattr(estimator, "named_steps") else []
    return [(name, step) for name, step in steps if hasattr(step, "fit")]
