"""`gateway policy learn`: drafts a policy from the audit log."""
