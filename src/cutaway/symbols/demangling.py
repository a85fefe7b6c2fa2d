"""The names of C++ and Rust functions, from their symbols."""

import re
from functools import lru_cache
from itertools import islice

from multi_demangle import DemangleOptions, demangle_symbol

_MOST_ENDS = 64


@lru_cache(maxsize=1 << 16)
def demangle(symbol: str, with_parameters: bool = False) -> str:
    if not symbol.startswith(("_Z", "_R")):
        return symbol
    options = DemangleOptions(return_type=False, parameters=with_parameters)
    name = str(demangle_symbol(symbol, options=options))
    if name != symbol:
        return name
    # The library fails on some of GCC's return types, which follow the E that ends the name.
    heads = (symbol[: end.end()] for end in islice(re.finditer("E", symbol), _MOST_ENDS))
    names = ((head, str(demangle_symbol(head, options=options))) for head in heads)
    name = next((name for head, name in names if name != head), symbol)
    return f"{name}({symbol})" if with_parameters and name != symbol else name
