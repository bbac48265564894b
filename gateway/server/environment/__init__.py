"""What makes unmodified clients use and trust a gateway.

bundle        the roots that a client trusted before, and the gateway's CA, as one PEM file
Java store    the same certificates as PKCS#12, the only kind that Java reads
inherited     the environment that the client would have had. Roots and Java options carry over
              from it; proxy settings never do
environment   the variables to set, and those to remove because they hold a secret

The caller chooses where the bundle and the Java store go.
"""
