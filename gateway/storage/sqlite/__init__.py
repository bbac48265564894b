"""The default database: one SQLite file in the state directory."""
