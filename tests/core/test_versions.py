"""Which versions count as installed, and which as different."""

from mlrun.core.versions import MLRUN, library_versions, version_differences


def test_python_mlrun_and_a_library_that_one_side_lacks_are_no_difference():
    other = {"python": "3.0", MLRUN: "0.0", "numpy": library_versions()["numpy"]}
    assert version_differences(other) == []
    assert version_differences(other, with_mlrun=True) == [(MLRUN, "0.0", library_versions()[MLRUN])]


def test_the_two_builds_of_xgboost_are_one_library():
    import xgboost

    for build in ("xgboost", "xgboost-cpu"):
        assert version_differences({build: xgboost.__version__}) == []
        assert version_differences({build: "1.0"}) == [("xgboost", "1.0", xgboost.__version__)]
