"""Tools for a policy's author: check, test, explain, learn and replay. None serves traffic."""
