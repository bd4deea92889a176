"""Results as terminal tables, plots and pages. Nothing else prints."""
