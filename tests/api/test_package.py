"""What `import mlrun` offers."""

import inspect
import subprocess
import sys

import pytest

import mlrun


@pytest.mark.parametrize("name", mlrun.__all__)
def test_each_verb_is_a_function_of_the_module_named_after_it(name):
    verb = getattr(mlrun, name)
    assert inspect.isfunction(verb)
    assert verb.__module__ == f"mlrun.api.{'predict' if name == 'load' else name}"


def test_importing_the_package_imports_no_verb():
    code = "import sys, mlrun; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in modules if name.startswith(("mlrun.", "numpy", "pydantic"))] == []
