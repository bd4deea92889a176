"""What `describe` says about a table."""
