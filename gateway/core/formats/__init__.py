"""Readers and writers of what travels in a request. They do no I/O."""
