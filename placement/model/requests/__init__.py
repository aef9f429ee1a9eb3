"""Asking where something fits, by `queries` or by `scheduling`, and the answers.

`parsing` makes a schedule request of its fields, with the syntax of `terms`.
"""
