"""Turns cells into typed columns: missing values, numbers, dates and categories as people write them.

`inference` runs the steps. `collecting` joins the batches and converts plain numbers and ISO dates on the way.
`detection` chooses the type of each other column, with the parsers in `numbers`, `notations` and `dates`. `ambiguity`
decides what 1,234 and 01/02/2020 mean. The result is a `column.Column`.
"""
