"""Where secrets come from. A new source is a file here and a case in `registry.py`."""
