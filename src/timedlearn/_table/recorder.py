"""A pipeline step that keeps a file's schema beside a model that has none of its own."""

from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from timedlearn._table.schema import Schema


class SchemaRecorder(TransformerMixin, BaseEstimator):
    """Pass a table on unchanged. `schema_` says how later files are to be read."""

    is_passthrough = True
    schema_: Schema
    n_features_in_: int

    @classmethod
    def of(cls, schema: Schema) -> Self:
        recorder = cls()
        recorder.schema_, recorder.n_features_in_ = schema.hashed(), schema.n_columns
        return recorder

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn nothing: the schema came from a file."""
        return self

    def transform(self, X: Any) -> Any:
        """Return X itself."""
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _export(self) -> dict[str, Any]:
        return {"schema": self.schema_.export()}

    def _restore(self, state: dict[str, Any]) -> None:
        self.schema_ = Schema.restore(state["schema"], self.n_features_in_)
