"""The console: pages in `static/` that call the admin API from the browser.

The pages hold no data, so they need no token. There is no cookie and no session on the server: a
tab keeps the admin token and sends it as any client does. A cookie would go to every port of the
host, and the browser would attach it to requests that other pages make.
"""
