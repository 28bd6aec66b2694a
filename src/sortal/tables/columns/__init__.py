"""Which columns of a table are the text, the label and the rest, and what they hold.

`roles.py` chooses the columns, and `extraction.py` reads them with the help of the other files.
"""
