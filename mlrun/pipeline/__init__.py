"""Preprocessing: the configured steps and a model's capabilities become a recipe, which is fitted inside each fold.

`builder.build_recipe` is the entry point. A step is declared once, in `steps/`, and then passes through four forms:

- `Step`: the declaration, with its options;
- `ConfiguredStep`: with the options that the config gives it;
- `Stage`: with its final arguments and its columns, as part of a `Recipe`;
- `Transform`: fitted on training rows, and stored with the model.
"""
