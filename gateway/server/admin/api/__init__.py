"""The routes under `/v1`. Only this package imports FastAPI, and it loads on first use.

resource  one module with a `router`, named once in `application.py`
"""
