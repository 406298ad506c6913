"""A pipeline step that keeps a file's schema beside a model that needs no encoder."""

from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from timedlearn._table.old.schema import Schema


class SchemaRecorder(TransformerMixin, BaseEstimator):
    """Pass a table on unchanged. `schema_` says how later files are to be read."""

    schema_: Schema

    @classmethod
    def of(cls, schema: Schema) -> Self:
        recorder = cls()
        recorder.schema_, recorder.n_features_in_ = schema, len(schema.features)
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
        # The schema knows its categories only as one set, so the first column holds them all.
        nominal, words = self.schema_.nominal or [], sorted(self.schema_.categories)
        categories = {name: [] if n else words for n, name in enumerate(nominal)}
        return self.schema_.exported() | {"categories": categories}

    def _restore(self, state: dict[str, Any]) -> None:
        self.schema_ = Schema.restored(state)
