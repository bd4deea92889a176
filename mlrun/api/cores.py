"""How many cores a verb uses on a stored run."""

from contextlib import AbstractContextManager

from mlrun.core.threads import available_cores, limit_cores
from mlrun.store.stored_run import StoredRun


def limit_run_cores(run: StoredRun, jobs: int | None) -> AbstractContextManager[None]:
    """Keep a verb to `jobs` cores, or by default to the run's `compute.jobs`, as far as this machine has them."""
    if jobs:
        return limit_cores(jobs)
    configured = run.config.compute.jobs
    return limit_cores(configured if configured == "auto" else min(configured, available_cores()))
