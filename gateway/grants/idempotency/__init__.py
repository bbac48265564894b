"""`once`: sends a request only once, and gives its repeats the stored response."""
