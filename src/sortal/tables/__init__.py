"""Files and frames to a `Dataset` and back. Start at `loading.py`.

In:   formats/ -> table.Table -> columns/ -> assembly.py -> dataset.Dataset
Out:  output/, through atomic.py

`shards.py` and `counting.py` do the same a part at a time, for files too large to hold.
"""
