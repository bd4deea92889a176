"""Names that configs and scripts rely on. They are spelt out, since a test that loops over a registry misses a loss."""

import json

import pytest

from mlrun.cli.app import run
from tests.samples import config_for, strict_json, table

AVERAGED = [
    f"{name}{mean}" for name in ("precision", "recall", "specificity", "f1") for mean in ("_macro", "_weighted")
]
CATALOGUE = {
    "models": """adaboost agglomerative auto bagging baseline catboost dbscan decision_tree divisive elastic_net
        extra_trees gmm gradient_boosting hdbscan hist_gradient_boosting huber kmeans kmedoids knn lasso lda lightgbm
        linear linear_svm logistic mlp naive_bayes optics poisson qda quantile random_forest ridge sgd stacking svm
        voting xgboost""",
    "metrics": f"""accuracy adjusted_r2 adjusted_rand aic balanced_accuracy bic brier calibration calinski_harabasz
        confusion cost davies_bouldin ece f1 inertia log_loss mae mape mcc mse pinball poisson_deviance pr precision r2
        recall rmse rmsle roc silhouette specificity {" ".join(AVERAGED)}""",
    "balance": "ensemble none oversample smote undersample weights",
    "encode": "auto native onehot ordinal target",
    "impute": "auto constant drop_columns drop_rows forest interpolate knn matrix mean median mode none regression",
    "outliers": "clip none",
    "reduce": "none pca svd",
    "scale": "auto maxabs minmax none normalize robust standard",
    "select": "anova chi2 correlation forward model mutual_info none rfe variance vif",
    "target_transform": "log none power quantile",
    "text": "auto counts tfidf",
    "transform": "log none power quantile",
}
# For each command line, the fields of its document. A list stands for its first item.
FIELDS = {
    "fit config.yaml": {
        "": "best candidates data findings gates metric nested run seconds task test",
        "data": "development_rows features positive rows test_rows",
        "candidates": "cv id model params preprocessing status",
        "best.cv.rmse": "folds mean std",
        "test.rmse": "high low value",
        "gates": "max metric min passed value",
        "findings": "code level message",
    },
    "evaluate first": {"": "curves findings gates metrics", "metrics.rmse": "high low value"},
    "describe config.yaml": {"": "rows", "columns": "distinct max mean min missing name std type"},
    "diagnose first --no-curves": {
        "": "tests",
        "coefficients": "estimate high low p se statistic term vif",
        "fit": "adjusted_r2 aic bic f r2",
    },
    "compare first first": {"comparisons": "difference high low method metric p run"},
    "explain first": {"": "importances"},
    "check": {"": "findings"},
    "runs": {"": "runs"},
}


@pytest.fixture
def document(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line):
        assert run([*line.split(), "--json", "--quiet", "--debug"]) == 0
        return strict_json(capfd.readouterr().out)

    return call


@pytest.mark.parametrize("kind", CATALOGUE)
def test_the_catalogue_keeps_its_names(document, kind):
    assert {entry["name"] for entry in document(f"list {kind}")["entries"]} >= set(CATALOGUE[kind].split())


@pytest.mark.parametrize("line", FIELDS)
def test_documents_keep_their_fields(document, tmp_path, line):
    frame = table("regression").assign(constant=1)
    (tmp_path / "config.yaml").write_text(json.dumps(config_for(frame, model="linear", gates={"r2": {"min": 0}})))
    document("fit --out first --jobs 1")
    whole = document(line)
    assert whole["format"] == 1
    for path, names in FIELDS[line].items():
        part = whole
        for name in filter(None, path.split(".")):
            part = part[name][0] if isinstance(part[name], list) else part[name]
        assert part.keys() >= set(names.split())
