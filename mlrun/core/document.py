"""The base of everything that is printed with `--json` or saved as JSON."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict

# The version of the JSON documents. Adding a field does not change it.
FORMAT = 1


class Record(BaseModel):
    """A typed part of a result. NaN and infinities are written as null, so the JSON is always strict."""

    # Schemas are built on first use, to keep start-up short.
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="null")

    def to_json(self) -> str:
        """Return the record as indented JSON."""
        return self.model_dump_json(indent=2)

    def to_dict(self) -> dict[str, Any]:
        """Return the record as the plain data that its JSON holds."""
        return json.loads(self.model_dump_json())


class Document(Record):
    """The whole result of one command."""

    format: int = FORMAT
