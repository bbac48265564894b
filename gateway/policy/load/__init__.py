"""Turns policy files into the values that `policy.eval` decides with, or into a list of problems.

Start at `loader`. A file goes through `document` (YAML to plain values) and `schema` (plain values
to checked ones), `includes` finds the other files, and `assembly` checks and builds them together.
"""
