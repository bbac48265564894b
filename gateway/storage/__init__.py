"""Where the audit log is kept, and whatever else processes share.

event       one JSON text, with the hash that chains it to its writer's previous one
position    an event's place in the order of commits, across all writers
format      the version of the tables; a migration takes a file from one to the next
selection   which requests a query asks for, free of any SQL
database    the tables other than the audit log's, reached through short transactions
link        one connection to PostgreSQL, made again when it has ended
sealed      encrypted under the state directory's key, and bound to its row
"""
