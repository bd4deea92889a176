"""The result of `export`."""

from mlrun.core.document import Document


class ExportedModel(Document):
    run: str
    output: str
    model: str
    # The columns that a request must have.
    inputs: list[str]
    threshold: float | None
    requirements: list[str]
    # The packages and modules whose source the folder carries.
    code: list[str]
