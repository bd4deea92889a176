"""The `auto` model: its portfolio, what each member costs, and the schedule that tries them."""
