"""The name of a run's folder."""

import sys

import pytest

from mlrun.store.run_writer import folder_name


@pytest.mark.parametrize(("encoding", "folder"), [("utf-8", "zoë_s_run"), ("ascii", "zo_s_run")])
def test_a_folder_is_named_in_what_the_locale_can_write(monkeypatch, encoding, folder):
    monkeypatch.setattr(sys, "getfilesystemencoding", lambda: encoding)
    assert folder_name("zoë's run") == folder
