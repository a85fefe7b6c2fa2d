"""The spool: one sparse file that every recorded process maps and appends to.

`header`, `records` and `facts` are its schema. Beside them lies the rest of what passes between
Python and C. tools/write_spool_format.py makes C's side, so a field is declared here alone.
"""
