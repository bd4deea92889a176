"""Between files and named columns of cells. Nothing here decides what a cell means."""
