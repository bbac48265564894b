"""The keys of a policy file and the values that they take, as pydantic models."""
