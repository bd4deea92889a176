"""Opens the workers and the journal once, for any number of engines over the same rows."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from mlrun.config.settings import Config
from mlrun.core.folds import Fold, Splitter
from mlrun.core.progress import SILENT, Progress
from mlrun.core.rows import Rows
from mlrun.engine.candidates import CandidateMaker
from mlrun.engine.chatter import quiet_libraries
from mlrun.engine.cores import usable_cores
from mlrun.engine.engine import Engine
from mlrun.engine.executor import Executor
from mlrun.engine.folding import Folding
from mlrun.engine.journal import Journal
from mlrun.engine.placement import Placement
from mlrun.engine.scoring import Scorer
from mlrun.engine.units import Part
from mlrun.engine.workspace import Workspace


@dataclass(frozen=True)
class Session:
    executor: Executor
    workspace: Workspace
    config: Config

    def engine(self, whole: Part, folds: Sequence[Fold], progress: Progress = SILENT) -> Engine:
        """`folds` are positions within `whole`. Its name must differ from that of any other engine's rows."""
        workspace, task = self.workspace, self.workspace.scorer.task
        strategy = self.config.cv.strategy if task.is_supervised else "clusters"
        folding = Folding(workspace.rows, whole, folds, strategy, workspace.splitter)
        maker = CandidateMaker(folding.rows, task, self.config)
        return Engine(self.executor, workspace, folding, maker, self.config, progress)


@contextmanager
def open_session(
    rows: Rows, scorer: Scorer, splitter: Splitter, config: Config, journal: Journal | None = None
) -> Iterator[Session]:
    """Closes `journal` at the end. Without one, finished work is kept in a temporary file."""
    workspace = Workspace(rows, scorer, splitter, config.seed, config.compute.device)
    with (
        quiet_libraries(),
        closing(journal or Journal(None)) as journal,
        closing(Placement(workspace, usable_cores(config.compute.jobs), config.compute.scheduler)) as placement,
    ):
        yield Session(Executor(placement, journal), workspace, config)
