"""From files to the rows that a model learns from or predicts.

Data flows one way: files -> typed columns (`reading`) -> roles, task and schema (`training`) -> rows (`rows`).
`loading` takes the training data down that road, and `new_rows` takes later files down it with the stored schema.
"""
