"""Evaluating a formula's terms on some rows, and encoding them as a design matrix.

`expressions` evaluates a parsed expression with the `functions`, which `basis_terms`, `factor_terms`, `statistics` and
`conditional` add to, on the `known_rows`. `variables` learns each expression's levels, and `encoding` multiplies
variables into columns, as dummies or by `contrasts`.
"""
