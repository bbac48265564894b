"""Policies: `eval` decides, `load` reads and checks the files, and `tools` serves their authors."""
