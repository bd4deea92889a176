"""Opens the workers and the journal once, for any number of engines over the same rows."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from mlrun.config.settings import Config
from mlrun.core.folds import Fold, Splitter
from mlrun.core.library_warnings import quiet_libraries
from mlrun.core.progress import SILENT, Progress
from mlrun.core.rows import Rows
from mlrun.engine.candidates import CandidateMaker
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.resampling import Resampling
from mlrun.engine.exec.cores import usable_cores
from mlrun.engine.exec.dispatcher import Dispatcher
from mlrun.engine.exec.executor import Executor
from mlrun.engine.exec.journal import Journal
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import Part
from mlrun.engine.scoring import Scorer


@dataclass(frozen=True)
class Session:
    executor: Executor
    workspace: FitRunner
    config: Config

    def engine(self, whole: Part, folds: Sequence[Fold], progress: Progress = SILENT) -> Engine:
        """`folds` are positions within `whole`. Its name must differ from that of any other engine's rows."""
        workspace, task = self.workspace, self.workspace.scorer.task
        strategy = self.config.cv.strategy if task.is_supervised else "clusters"
        folding = Resampling(workspace.rows, whole, folds, strategy, workspace.splitter)
        maker = CandidateMaker(folding.rows, task, self.config)
        return Engine(self.executor, workspace, folding, maker, self.config, progress)


@contextmanager
def open_session(
    rows: Rows, scorer: Scorer, splitter: Splitter, config: Config, journal: Journal | None = None
) -> Iterator[Session]:
    """Closes `journal` at the end. Without one, finished work is kept in a temporary file."""
    workspace = FitRunner(rows, scorer, splitter, config.seed, config.compute.device)
    with (
        quiet_libraries(),
        closing(journal or Journal(None)) as journal,
        closing(Dispatcher(workspace, usable_cores(config.compute.jobs), config.compute.scheduler)) as placement,
    ):
        yield Session(Executor(placement, journal), workspace, config)
