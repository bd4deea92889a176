"""LightGBM, XGBoost and CatBoost on their native APIs, with the parameters of their scikit-learn wrappers."""
