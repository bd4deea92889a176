"""One declaration per model, a file per family."""
