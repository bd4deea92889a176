"""One declaration per metric. A new module here is found by itself."""
