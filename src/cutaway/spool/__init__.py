"""The spool: one sparse file that every recorded process maps and appends to.

`header`, `records` and `facts` are its schema. tools/write_spool_format.py makes the agent's side
from them, so a field is declared here and nowhere else.
"""
