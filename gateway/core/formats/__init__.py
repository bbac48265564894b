"""Parses request bodies, and writes denials in the form that each client prints. No I/O."""
