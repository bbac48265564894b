"""Counts requests and bytes against a rule's `limits`, across all processes."""
