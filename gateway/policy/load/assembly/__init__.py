"""Checks a policy's files against each other, and builds its rules, credentials and quotas."""
