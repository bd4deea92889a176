"""From the name in a config to a model's declaration."""

from mlrun.core.user_code import import_user_object, is_user_name
from mlrun.models.declaration import MODELS, Model
from mlrun.models.user_estimator import UserEstimator


def find_model(name: str) -> Model:
    """A model of the catalogue, or a user's own estimator written as `package.module.Class`."""
    return UserEstimator(name, import_user_object(name)) if is_user_name(name) else MODELS.get(name)
