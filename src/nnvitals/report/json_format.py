"""A whole result as strict JSON, and back."""

import json
from typing import Any

from nnvitals import records
from nnvitals.analysis.comparison.result import Comparison
from nnvitals.analysis.history.result import History
from nnvitals.analysis.result import Analysis
from nnvitals.errors import InputError

FORMAT_VERSION = 1

Result = Analysis | Comparison | History
KINDS: dict[str, type[Result]] = {
    "analysis": Analysis,
    "comparison": Comparison,
    "history": History,
}


def to_json(result: Result) -> str:
    """Write one record on each line, which keeps the file easy to search and to diff."""

    def lines(value: object) -> str:
        if isinstance(value, tuple) and value:
            return "[\n  " + ",\n  ".join(map(records.encode, value)) + "\n ]"
        return records.encode(value)

    kind = next(name for name, kind in KINDS.items() if isinstance(result, kind))
    document = {"format_version": FORMAT_VERSION, "kind": kind, **records.as_plain(result)}
    return "{\n" + ",\n".join(f' "{key}": {lines(v)}' for key, v in document.items()) + "\n}\n"


def from_json(content: bytes) -> Result:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"it is not valid JSON ({error}). Only results saved as .json can be loaded."
        ) from error
    check_version(document)
    if (kind := document.get("kind", "analysis")) not in list(KINDS):
        raise records.damaged(f"kind cannot be {kind!r:.40}")
    return records.build(KINDS[kind], document)


def check_version(document: Any) -> None:
    if not isinstance(document, dict) or "format_version" not in document:
        raise InputError("it has no format_version, so it is not a result saved by nnvitals.")
    if type(version := document["format_version"]) is not int or version < 1:
        raise records.damaged(f"format_version cannot be {version!r:.40}")
    if version != FORMAT_VERSION:
        raise InputError(
            f"it has format version {version!r}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade nnvitals."
        )
