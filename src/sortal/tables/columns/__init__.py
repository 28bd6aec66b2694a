"""This package finds a table's text, label and other columns, and reads what they hold.

`roles.py` chooses the columns, and `extraction.py` reads them with the help of the other files.
"""
