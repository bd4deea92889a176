"""What stands for each step in the keys of a search's journal. These strings are part of the run format.

A stored search is extended by looking its fits up under hashes of these keys, and a hash cannot be migrated. The steps
of format 1 therefore keep the labels that they had there, wherever their code is now. A new step needs no entry.
The text steps have none either: format 1 split words by another rule, so its fits must not be found.
"""

_FORMAT_1_LABELS = {
    "fixed_steps": ["densify", "expand_date", "flag_gaps"],
    "steps.balance": ["balance.weights", "balance.undersample", "balance.oversample", "balance.ensemble"],
    "steps.encode": ["encode.onehot", "encode.ordinal", "encode.native"],
    "steps.encode_target": ["encode.target"],
    "steps.impute": ["impute.mean", "impute.median", "impute.mode", "impute.constant"],
    "steps.impute_from_others": ["impute.knn", "impute.regression", "impute.forest", "impute.matrix"],
    "steps.impute_over_time": ["impute.interpolate"],
    "steps.outliers": ["outliers.clip"],
    "steps.polynomial": ["polynomial.polynomial"],
    "steps.ratios": ["polynomial.ratios"],
    "steps.reduce": ["reduce.pca", "reduce.svd"],
    "steps.scale": ["scale.standard", "scale.minmax", "scale.maxabs", "scale.robust", "scale.normalize"],
    "steps.select": [f"select.{name}" for name in ("variance", "correlation", "vif", "anova", "chi2", "mutual_info")],
    "steps.select_by_model": ["select.rfe", "select.model", "select.forward"],
    "steps.smote": ["balance.smote"],
    "steps.transform": [
        f"{kind}.{name}" for kind in ("transform", "target_transform") for name in ("log", "power", "quantile")
    ],
}
_LABEL_OF = {step: f"mlrun.pipeline.{label}" for label, steps in _FORMAT_1_LABELS.items() for step in steps}


def stage_key(kind: str, name: str) -> list[str]:
    """The two strings that identify a step. `kind` is empty for a step that the builder adds by itself."""
    step = f"{kind}.{name}" if kind else name
    return [_LABEL_OF.get(step, kind), name]
