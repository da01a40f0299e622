"""Users' tables: reading them as they were saved, and writing results.

`files` opens any format as chunks of cells, through its module: `text` for CSV, `workbooks`,
`statistical`, `parquet`, `matrices` and others. `layout` finds the table
among the rows of a text or a sheet. `values` turns cells into numbers or text.
On top, `training` reads labelled files whole, and `new_rows` streams what a model needs.
"""
