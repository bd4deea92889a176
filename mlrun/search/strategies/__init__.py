"""What to try next. A strategy proposes points and hears their losses; it knows nothing of models or folds."""
