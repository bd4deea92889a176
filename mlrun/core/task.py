"""The kind of problem being solved, and the defaults that follow from it."""

from dataclasses import dataclass
from typing import Literal

from mlrun.core.stored import stored

TaskName = Literal["classification", "regression", "clustering"]
TaskKind = Literal["binary", "multiclass", "regression", "clustering"]

_DEFAULT_METRICS: dict[TaskKind, tuple[str, ...]] = {
    "binary": ("roc", "pr", "accuracy", "log_loss"),
    "multiclass": ("log_loss", "accuracy", "f1_macro"),
    "regression": ("rmse", "mae", "r2"),
    "clustering": ("silhouette", "calinski_harabasz", "davies_bouldin"),
}


@stored("task")
@dataclass(frozen=True)
class Task:
    """Classification, regression or clustering, with the classes if there are any.

    Targets are held as indices into `classes`. Of two classes the positive one is always the second.
    A model's *output* is one probability per class, shape (rows, classes), for classification, and one number per
    row otherwise: the predicted value, or the cluster with -1 for noise.
    """

    name: TaskName
    classes: tuple[str, ...] = ()

    @property
    def kind(self) -> TaskKind:
        """The task's name, with classification divided into binary and multiclass."""
        if self.name == "classification":
            return "binary" if len(self.classes) == 2 else "multiclass"
        return self.name

    @property
    def is_classification(self) -> bool:
        """Whether the target holds classes."""
        return self.name == "classification"

    @property
    def is_supervised(self) -> bool:
        """Whether there is a target to learn."""
        return self.name != "clustering"

    @property
    def positive(self) -> str | None:
        """The positive class of a binary task, and None for any other."""
        return self.classes[1] if self.kind == "binary" else None

    @property
    def default_metrics(self) -> tuple[str, ...]:
        """The metrics that are used when the config names none. The first one ranks the candidates."""
        return _DEFAULT_METRICS[self.kind]

    @property
    def default_model(self) -> str:
        """The model that is used when the config names none."""
        return "auto" if self.is_supervised else "kmeans"

    @property
    def probability_columns(self) -> list[str]:
        """The names of the output columns that hold each class's probability."""
        return [f"probability_{label}" for label in self.classes]
