"""Whether a client certificate that was verified earlier holds under today's `--client-ca`."""

import ssl
from contextlib import suppress

from cryptography import x509

from gateway.proxy.tls.ca import issued


def still_trusted(session: ssl.SSLObject, current: ssl.SSLContext) -> bool:
    """Python does not give the chain. If that leaves a doubt, the client has to connect again."""
    if session.context is current or not (shown := session.getpeercert(binary_form=True)):
        return True
    trusted = set(current.get_ca_certs(binary_form=True))
    earlier = session.context.get_ca_certs(binary_form=True)
    # `get_ca_certs` leaves out a certificate that is trusted without being a CA.
    if len(earlier) == session.context.cert_store_stats()["x509"] and trusted.issuperset(earlier):
        return True
    load = x509.load_der_x509_certificate
    for root in trusted:
        with suppress(ValueError, x509.InvalidVersion):
            if issued(load(root), load(shown)) and issued(load(root), load(root)):
                return True
    return False
