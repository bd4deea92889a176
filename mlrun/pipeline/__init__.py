"""The builder: configured steps and what a model can take become a recipe, which is fitted inside each fold."""
