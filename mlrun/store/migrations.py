"""Brings what an earlier release stored up to the current run format. The files themselves are never rewritten."""

from typing import Any

# The format of run folders. JSON documents have a `format` of their own, since they only ever gain fields.
RUN_FORMAT = 2

# By format, then by stored kind: the fields that the next format added, each with the value that changes nothing.
_ADDED_FIELDS: dict[int, dict[str, dict[str, Any]]] = {
    1: {
        "column-form": {"scale": None},
    },
}


def migrated_state(kind: str, state: dict[str, Any], written_format: int) -> dict[str, Any]:
    """The fields of a stored object as its class declares them today."""
    for each_format in range(written_format, RUN_FORMAT):
        state = {**_ADDED_FIELDS[each_format].get(kind, {}), **state}
    return state
