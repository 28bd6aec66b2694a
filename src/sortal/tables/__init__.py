"""This package reads files and frames into a `Dataset`, and writes tables. Start at `loading.py`.

In:   formats/ -> table.Table -> columns/ -> assembly.py -> dataset.Dataset
Out:  output/, through atomic.py

`shards.py` and `counting.py` do the same a part at a time, for files too large to hold.
"""
