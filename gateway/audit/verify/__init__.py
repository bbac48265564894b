"""Checks the log's chains and signatures, and prunes what has been checked."""
