"""The HTML report: its page, and the plots in it."""
