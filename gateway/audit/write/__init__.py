"""Encodes events, chains and signs them, and commits them to the store."""
