"""Checks the syntax tree by OpenCL C's rules, and builds the typed tree.

`program.check` is the way in. Types, expressions and initialisers hold one another in
C, so their modules call one another, and import each other as modules.
"""
