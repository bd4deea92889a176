"""Runs many courses of units side by side, keeping the cores busy and the journal up to date."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field, replace

from mlrun.engine.exec.dispatcher import Dispatcher
from mlrun.engine.exec.journal import Journal
from mlrun.engine.exec.tasks import FitResult, FitTask, out_of_time

# Yields the units that can run together, and is sent their outcomes in order. If one fails, it is sent that one alone.
Course = Generator[list[FitTask], list[FitResult], None]
# A function, because the time to keep in hand depends on the results so far.
Deadline = Callable[[], float]


def no_deadline() -> float:
    return math.inf


@dataclass(eq=False)
class _Stage:
    course: Course
    # The course's place among those of the pass.
    turn: int
    outcomes: list[FitResult | None]
    over: bool = False

    @property
    def priority(self) -> tuple[bool, int]:
        """A lone unit holds up its course, so it goes first. Then earlier courses finish first, in case time ends."""
        return len(self.outcomes) > 1, self.turn


@dataclass(eq=False)
class _Job:
    unit: FitTask
    stage: _Stage
    position: int
    threads: int = 1
    stop: threading.Event = field(default_factory=threading.Event)


class Executor:
    """All decisions are made in the calling thread. Units run in daemon threads, so that Ctrl-C never waits."""

    def __init__(self, placement: Dispatcher, journal: Journal) -> None:
        self.placement = placement
        self.journal = journal

    def run(self, courses: Iterable[Course], deadline: Deadline = no_deadline) -> None:
        """At the deadline, courses under way are told that they timed out, and the others never start."""
        _Pass(self.placement, self.journal, deadline).run(courses)


class _Pass:
    def __init__(self, placement: Dispatcher, journal: Journal, deadline: Deadline) -> None:
        self._placement = placement
        self._journal = journal
        self._deadline = deadline
        self._waiting: deque[_Job] = deque()
        self._running: list[_Job] = []
        self._done: queue.SimpleQueue[tuple[_Job, FitResult | BaseException]] = queue.SimpleQueue()

    def run(self, courses: Iterable[Course]) -> None:
        unstarted = enumerate(courses)
        try:
            while (seconds_left := self._deadline() - time.time()) > 0:
                # Looking a little ahead starts each course's lone first unit while there is other work beside it.
                while len(self._waiting) < 2 * self._placement.cores and (numbered := next(unstarted, None)):
                    self._advance(*numbered, None)
                self._start_jobs(seconds_left)
                if not self._running:
                    return
                self._collect(seconds_left)
            while self._running or self._waiting:
                self._end_stage((self._running or self._waiting)[0].stage, [out_of_time()])
        finally:
            for job in self._running:
                job.stop.set()

    def _advance(self, turn: int, course: Course, outcomes: list[FitResult] | None) -> None:
        """Take a course to its next stage that the journal cannot answer."""
        while True:
            try:
                units = next(course) if outcomes is None else course.send(outcomes)
            except StopIteration:
                return
            stage = _Stage(course, turn, [None if unit.reruns else self._journal.outcome(unit.key) for unit in units])
            known = [outcome for outcome in stage.outcomes if outcome]
            outcomes = [outcome for outcome in known if outcome.status != "complete"][:1] or known
            if len(known) < len(units) and all(outcome.status == "complete" for outcome in known):
                jobs = (_Job(unit, stage, at) for at, unit in enumerate(units) if stage.outcomes[at] is None)
                self._waiting = deque(sorted([*self._waiting, *jobs], key=lambda job: job.stage.priority))
                return

    def _start_jobs(self, seconds_left: float) -> None:
        placement = self._placement
        while self._waiting and len(self._running) < placement.most_units:
            free = placement.cores - sum(job.threads for job in self._running)
            if free < 1:
                return
            sharers = min(len(self._waiting), placement.most_units - len(self._running))
            job = self._waiting.popleft()
            job.threads = min(max(1, free // sharers), placement.most_threads)
            # The units of a stage share one allowance.
            spent = sum(outcome.seconds for outcome in job.stage.outcomes if outcome)
            unit = replace(job.unit, seconds_allowed=job.unit.seconds_allowed - spent)
            work = placement.job(unit, job.threads, job.stop, seconds_left)
            self._running.append(job)
            threading.Thread(target=self._work, args=(job, work), daemon=True).start()

    def _work(self, job: _Job, work: Callable[[], FitResult]) -> None:
        try:
            self._done.put((job, work()))
        except BaseException as error:
            self._done.put((job, error))

    def _collect(self, seconds_left: float) -> None:
        try:
            job, outcome = self._done.get(timeout=min(seconds_left, 0.5))
        except queue.Empty:
            return
        job.stop.set()
        if job.stage.over:
            return
        if isinstance(outcome, BaseException):
            raise outcome
        self._running.remove(job)
        self._placement.observe(job.unit, outcome)
        if outcome.repeatable:
            self._journal.record(job.unit.key, outcome)
        outcome.outputs = []
        job.stage.outcomes[job.position] = outcome
        if outcome.status != "complete":
            self._end_stage(job.stage, [outcome])
        elif all(job.stage.outcomes):
            self._end_stage(job.stage, [each for each in job.stage.outcomes if each])

    def _end_stage(self, stage: _Stage, outcomes: list[FitResult]) -> None:
        stage.over = True
        for job in self._running:
            if job.stage is stage:
                job.stop.set()
        self._running = [job for job in self._running if job.stage is not stage]
        self._waiting = deque(job for job in self._waiting if job.stage is not stage)
        self._advance(stage.turn, stage.course, outcomes)
