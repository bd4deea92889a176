"""From typed columns to rows: features, target, weights, groups and times."""
