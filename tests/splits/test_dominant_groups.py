import numpy as np
import pytest

from mlrun.config.loading import load_config
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.splits.plan import plan_splits


@pytest.mark.parametrize("task", [Task("regression"), Task("classification", ("a", "b"))])
@pytest.mark.parametrize("large", [[800], [660], [410, 410], [5000]])
@pytest.mark.parametrize("seed", range(3))
def test_a_few_huge_groups_leave_enough_others_for_the_folds(task, large, seed):
    group = np.repeat(np.arange(30), [*large, *[6] * (30 - len(large))])
    target = np.random.default_rng(seed).integers(2, size=len(group))
    rows = Rows(np.empty((len(group), 0)), (), target=target, group=group)
    plan = plan_splits(rows, task, load_config({"seed": seed, "split": {"group": "site"}}).config)
    development, test = set(group[plan.development]), set(group[plan.test])
    assert not development & test
    assert len(test) >= 10
    assert len(plan.folds) == 5
