"""Exports each request once, from a cursor, as plain rows or OCSF."""
