"""Grants: who may do what, for how long, and how much of it.

`store` changes them in the database, and `registry` finds the one of a connection.
"""
