"""`gateway policy replay`: finds the recorded requests that a policy would decide otherwise."""
