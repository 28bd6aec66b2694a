"""One loop asks for labels. A page, a sheet or a function answers."""
