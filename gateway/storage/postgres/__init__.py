"""PostgreSQL, which replicas share. It loads only when a database URL is given."""
