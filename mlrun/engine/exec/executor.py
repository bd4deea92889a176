"""Runs the tasks of many jobs side by side, keeping the cores busy and the journal up to date."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from mlrun.core.library_warnings import reissue_warnings
from mlrun.engine.budget import UNLIMITED, Budget
from mlrun.engine.exec.dispatcher import Dispatcher
from mlrun.engine.exec.journal import Journal
from mlrun.engine.exec.tasks import FitResult, FitTask, out_of_time
from mlrun.engine.reuse.fits import FitCache

T = TypeVar("T")
# A job is a generator. It yields a stage of tasks that can run together, and is sent their results in order.
# If a task fails, the job is sent that result alone. `T` is what it returns to a job that delegates to it.
Job = Generator[list[FitTask], list[FitResult], T]

# Starting jobs a little ahead lets each one's lone first task run while there is other work beside it.
_WAITING_TASKS_PER_CORE = 2
# How often the deadline is read again while fits run.
_POLL_SECONDS = 0.5


class Executor:
    """Runs jobs. All decisions are made in the calling thread; tasks run in daemon threads, so Ctrl-C never waits."""

    def __init__(self, dispatcher: Dispatcher, journal: Journal, fit_cache: FitCache | None = None) -> None:
        self._dispatcher = dispatcher
        self._journal = journal
        self.fit_cache = fit_cache
        self.cores = dispatcher.cores
        self.parallel_fits = dispatcher.parallel_fits

    def run(self, jobs: Iterable[Job[None]], budget: Budget = UNLIMITED) -> None:
        """Run the jobs to their end. At the deadline, those under way get a timeout, and the others never start."""
        _EventLoop(self._dispatcher, self._journal, self.fit_cache, budget).run(jobs)


@dataclass(eq=False)
class _Stage:
    job: Job[None]
    job_number: int
    # None for each task that has not finished.
    results: list[FitResult | None]
    is_over: bool = False

    @property
    def finished(self) -> list[FitResult]:
        return [result for result in self.results if result]

    @property
    def priority(self) -> tuple[bool, int]:
        """A lone task holds up its job, so it goes first. Then earlier jobs finish first, in case time runs out."""
        return len(self.results) > 1, self.job_number


@dataclass(eq=False)
class _QueuedTask:
    task: FitTask
    stage: _Stage
    position: int
    # The most fits that may run while this one does.
    fits_at_once: int
    threads: int = 1
    stop: threading.Event = field(default_factory=threading.Event)


class _EventLoop:
    """The state of one call of `Executor.run`."""

    def __init__(self, dispatcher: Dispatcher, journal: Journal, fit_cache: FitCache | None, budget: Budget) -> None:
        self._dispatcher = dispatcher
        self._journal = journal
        self._fit_cache = fit_cache
        self._budget = budget
        self._waiting: deque[_QueuedTask] = deque()
        self._running: list[_QueuedTask] = []
        self._done: queue.SimpleQueue[tuple[_QueuedTask, FitResult | BaseException]] = queue.SimpleQueue()

    def run(self, jobs: Iterable[Job[None]]) -> None:
        unstarted = deque(enumerate(jobs))
        try:
            while (seconds_left := self._budget.seconds_left) > 0:
                while unstarted and len(self._waiting) < _WAITING_TASKS_PER_CORE * self._dispatcher.cores:
                    job_number, job = unstarted.popleft()
                    self._advance(job, job_number, None)
                self._start_tasks(seconds_left)
                if not self._running:
                    return
                self._collect_result(seconds_left)
            while unfinished := [*self._running, *self._waiting]:
                self._end_stage(unfinished[0].stage, [out_of_time()])
        finally:
            for queued in self._running:
                queued.stop.set()

    def _advance(self, job: Job[None], job_number: int, results: list[FitResult] | None) -> None:
        """Take a job to its next stage that earlier work cannot answer, and queue that stage's tasks."""
        while True:
            try:
                tasks = next(job) if results is None else job.send(results)
            except StopIteration:
                return
            stage = _Stage(job, job_number, [self._earlier_result(task, len(tasks)) for task in tasks])
            results = stage.finished
            if failures := [result for result in results if result.status != "complete"]:
                results = failures[:1]
            elif len(results) < len(tasks):
                self._enqueue(stage, tasks)
                return

    def _earlier_result(self, task: FitTask, n_in_stage: int) -> FitResult | None:
        """Return the task's result from this search's journal, or else from an earlier run."""
        result = None if task.reruns else self._journal.result(task.key)
        if result is None and self._fit_cache:
            seconds_allowed = min(task.timeout, self._budget.seconds_left) / n_in_stage
            if result := self._fit_cache.result(task, seconds_allowed):
                self._record(task, result)
        return result

    def _record(self, task: FitTask, result: FitResult) -> None:
        reissue_warnings(result.warnings)
        if result.repeatable:
            self._journal.record(task.key, result)
        # The journal holds the predictions from here on.
        result.outputs = []

    def _enqueue(self, stage: _Stage, tasks: list[FitTask]) -> None:
        for position, task in enumerate(tasks):
            if stage.results[position] is None:
                self._waiting.append(_QueuedTask(task, stage, position, self._dispatcher.fits_at_once(task)))
        self._waiting = deque(sorted(self._waiting, key=lambda queued: queued.stage.priority))

    def _start_tasks(self, seconds_left: float) -> None:
        dispatcher = self._dispatcher
        while self._waiting:
            fits_at_once = min(queued.fits_at_once for queued in [*self._running, self._waiting[0]])
            free_places = fits_at_once - len(self._running)
            free_cores = dispatcher.cores - sum(queued.threads for queued in self._running)
            if free_places < 1 or free_cores < 1:
                return
            n_starting = min(len(self._waiting), free_places)
            queued = self._waiting.popleft()
            queued.threads = dispatcher.threads_for(queued.task, max(1, free_cores // n_starting))
            # The tasks of a stage share one timeout.
            seconds_spent = sum(result.seconds for result in queued.stage.finished)
            task = replace(queued.task, timeout=queued.task.timeout - seconds_spent)
            run_task = dispatcher.dispatch(task, queued.threads, queued.stop, seconds_left)
            self._running.append(queued)
            threading.Thread(target=self._run_in_thread, args=(queued, run_task), daemon=True).start()

    def _run_in_thread(self, queued: _QueuedTask, run_task: Callable[[], FitResult]) -> None:
        try:
            self._done.put((queued, run_task()))
        except BaseException as error:
            self._done.put((queued, error))

    def _collect_result(self, seconds_left: float) -> None:
        try:
            queued, result = self._done.get(timeout=min(seconds_left, _POLL_SECONDS))
        except queue.Empty:
            return
        queued.stop.set()
        stage = queued.stage
        if stage.is_over:
            return
        if isinstance(result, BaseException):
            raise result
        self._running.remove(queued)
        self._dispatcher.record_time(queued.task, result.seconds)
        if self._fit_cache:
            self._fit_cache.record(queued.task, result)
        self._record(queued.task, result)
        stage.results[queued.position] = result
        if result.status != "complete":
            self._end_stage(stage, [result])
        elif all(stage.results):
            self._end_stage(stage, stage.finished)

    def _end_stage(self, stage: _Stage, results: list[FitResult]) -> None:
        stage.is_over = True
        for queued in self._running:
            if queued.stage is stage:
                queued.stop.set()
        self._running = [queued for queued in self._running if queued.stage is not stage]
        self._waiting = deque(queued for queued in self._waiting if queued.stage is not stage)
        self._advance(stage.job, stage.job_number, results)
