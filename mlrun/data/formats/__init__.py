"""From a file or DataFrame to named columns of cells. Nothing here decides what a cell means."""
