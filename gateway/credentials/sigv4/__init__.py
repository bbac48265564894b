"""AWS Signature Version 4: the sandbox signs with worthless keys, and the gateway signs again."""
