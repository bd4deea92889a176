"""Opens a run folder. Each part is read only when it is asked for."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from mlrun.core.document import Document
from mlrun.core.errors import ConfigError, StoredRunError
from mlrun.core.task import Task
from mlrun.results.run import RunResult
from mlrun.store import layout
from mlrun.store.manifest import Manifest, library_versions
from mlrun.store.migrations import RUN_FORMAT, migrated_config, scores_still_hold

if TYPE_CHECKING:
    from mlrun.config.settings import Config
    from mlrun.predictor.predictor import Predictor
    from mlrun.store.held_out import HeldOut

D = TypeVar("D", bound=Document)


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)

    @property
    def is_finished(self) -> bool:
        return (self.folder / layout.RESULT).exists()

    @cached_property
    def manifest(self) -> Manifest:
        return self._document(layout.MANIFEST, Manifest)

    @cached_property
    def result(self) -> RunResult:
        if not self.is_finished:
            resumes = self.manifest.command == "tune"
            hint = f"Continue it with `mlrun tune --resume {self}`." if resumes else "Wait for it, or fit it again."
            raise StoredRunError(f"The run {self} is unfinished.", hint=hint)
        # The folder may have been moved since.
        return self._document(layout.RESULT, RunResult).model_copy(update={"run": str(self)})

    @cached_property
    def task(self) -> Task:
        return Task(self.result.task, tuple(self.result.data.classes))

    @cached_property
    def config(self) -> "Config":
        from mlrun.config.loading import load_config

        try:
            return self.migrated(load_config(self.folder / layout.CONFIG).config)
        except ConfigError as error:
            raise self._damaged(layout.CONFIG, error) from error

    def migrated(self, config: "Config") -> "Config":
        """What `config` meant to the release that stored this run."""
        return migrated_config(config, self.result if self.is_finished else None, self.manifest.format)

    @property
    def has_usable_scores(self) -> bool:
        """Whether a search that is taken up again may reuse the fits that this run recorded."""
        return scores_still_hold(self.held_out if self.is_finished else None, self.manifest.format)

    @cached_property
    def held_out(self) -> "HeldOut":
        from mlrun.store.held_out import load_held_out

        return load_held_out(self.folder / layout.HELD_OUT, self.task)

    def search_scores(self) -> bytes:
        """The journal with which a finished search is extended."""
        try:
            return (self.folder / layout.SEARCH).read_bytes()
        except OSError as error:
            raise self._damaged(layout.SEARCH, error.strerror) from error

    @property
    def has_tested_model(self) -> bool:
        """Whether the model that made the test predictions is stored beside a refitted one."""
        return (self.folder / layout.TESTED_MODEL).exists()

    def predictor(self, trust: bool = False, *, as_tested: bool = False) -> "Predictor":
        """The model, once it has shown that it still gives the answers that it gave when it was saved."""
        from mlrun.predictor.predictor import Predictor
        from mlrun.store.model_file import load_object

        name = layout.TESTED_MODEL if as_tested else layout.MODEL
        predictor = load_object(self.folder / name, trust)
        if not isinstance(predictor, Predictor):
            raise self._damaged(name, "it holds no model")
        try:
            problem = None if predictor.probe.agrees_with(predictor.learner, predictor.schema) else "other predictions"
        except Exception as error:
            problem = f"an error ({type(error).__name__}: {error})"
        if problem:
            now = library_versions()
            changed = [f"{name} {was}" for name, was in self.manifest.versions.items() if now.get(name) != was]
            raise StoredRunError(
                f"The model of {self} gives {problem} on rows whose predictions were saved with it.",
                hint=f"Install the versions that it was made with ({', '.join(changed)}), or fit it again."
                if changed
                else "The file is damaged: restore it, or fit the run again.",
            )
        return predictor

    def _document(self, name: str, kind: type[D]) -> D:
        try:
            content = json.loads((self.folder / name).read_bytes())
            written_format = content["format"]
            if written_format > RUN_FORMAT:
                raise StoredRunError(
                    f"The run {self} has format {written_format}, which is newer than this mlrun reads ({RUN_FORMAT}).",
                    hint="Upgrade mlrun.",
                )
            return kind.model_validate(content)
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise self._damaged(name, error) from error

    def _damaged(self, name: str, cause: object) -> StoredRunError:
        reason = str(cause).partition("\n")[0]
        return StoredRunError(f"The run {self} is damaged: {name}: {reason}", hint="Restore it, or fit the run again.")
