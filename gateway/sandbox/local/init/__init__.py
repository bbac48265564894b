"""`gateway init`: finds what a project needs, and writes its policy."""
