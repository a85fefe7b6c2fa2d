"""SymPy integrates and simplifies: deep recursion, over very many call paths."""

from sympy import cos, exp, expand, factor, integrate, series, simplify, sin, symbols

x, y = symbols("x y")
for power in range(1, 4):
    print(simplify(integrate(x**power * sin(x) * exp(x), x)))
print(factor(expand((x + y + 1) ** 9 * (x - y) ** 3)))
print(series(cos(sin(x)) / exp(x), x, 0, 8))
