"""The SQL for the tables that processes share, with one module for each subject.

Each function takes a connection, so that its caller decides what one transaction holds.
"""
