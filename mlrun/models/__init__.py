"""The catalogue of models. Start at `declaration`; `protocols` has the optional abilities."""
