"""All SQL, for SQLite and PostgreSQL: the audit log, and the tables that processes share.

Also the state directory, and the encryption of stored values. `opening.py` chooses the database.
"""
