"""Bring the first line of an old results file to today's form. The file itself stays as it is."""

import re
from typing import Any

_LAMBDA_WITH_DIGEST = re.compile(r"^lambda [0-9a-f]{12}$")


def from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 describes its one data set in the line itself, and has no anytime estimator."""
    datasets = {str(fields.get("name", "")): fields}
    return _without_digests(fields) | {"datasets": datasets, "anytime": []}


def _without_digests(value: Any) -> Any:
    """Its earliest files follow the word "lambda" with a digest of the code."""
    if isinstance(value, dict):
        return {_without_digests(key): _without_digests(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_digests(item) for item in value]
    return _LAMBDA_WITH_DIGEST.sub("lambda", value) if isinstance(value, str) else value
