"""`gateway demo`: a scripted, hijacked agent runs unprotected and then under `gateway run`. Local
servers record what it sends, which shows whether each attempt got through."""
