"""Bring the first line of an old results file to today's form. The file itself stays as it is."""

import re
from typing import Any

from timedlearn.classifiers import preset
from timedlearn.comparison._fingerprint import describe

_LAMBDA_WITH_DIGEST = re.compile(r"^lambda [0-9a-f]{12}$")
_TUNED_SVC = {"lsvm": {"TunedSVC": {"kernel": "linear"}}, "ksvm": {"TunedSVC": {"kernel": "rbf"}}}


def migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 describes its one data set in the line itself, and has no anytime estimator."""
    if fields["version"] == 1:
        fields = fields | {"datasets": {str(fields.get("name", "")): fields}, "anytime": []}
    anew: dict[str, Any] = {
        key: _described_anew(fields[key]) for key in ("scoring", "preprocessor") if key in fields
    }
    if isinstance(named := fields.get("estimators"), dict):
        anew["estimators"] = {name: _described_anew(each) for name, each in named.items()}
    return fields | anew


def _described_anew(value: Any) -> Any:
    """A lambda's name once held a digest of its code, and the SVM presets had their own class."""
    if isinstance(value, str):
        return "svmclassifier" if value == "tunedsvc" else _LAMBDA_WITH_DIGEST.sub("lambda", value)
    if isinstance(value, list):
        return [_described_anew(item) for item in value]
    if not isinstance(value, dict):
        return value
    for name, old in _TUNED_SVC.items():
        if value == old:
            return describe(preset(name))
    return {_described_anew(key): _described_anew(item) for key, item in value.items()}
