"""From typed files to the table that a model sees: join, then derive, then filter.

`typed` reads one file as columns. `building` reads the training data, and makes the `plan` that the model stores.
`origins` says what each column is made from.
`stage` carries out a plan, on the training data and on later files alike, with `joining` and `evaluation`.
An expression passes through `parsing`, `safety`, `compiling` and `rewriting`, and only `duck` talks to DuckDB.
"""
