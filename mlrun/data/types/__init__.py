"""From cells to typed columns: missing values, numbers, dates and categories as people write them."""
