"""From columns of cells to typed columns, with the whole file as evidence."""
