"""What cells mean: missing values, numbers, dates and categories as people write them."""
