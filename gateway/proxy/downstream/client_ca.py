"""Whether a client certificate that was verified earlier holds under today's `--client-ca`."""

import ssl

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm


def still_trusted(session: ssl.SSLObject, current: ssl.SSLContext) -> bool:
    """Python does not give the chain. If that leaves a doubt, the client has to connect again."""
    if session.context is current or not (shown := session.getpeercert(binary_form=True)):
        return True
    trusted = set(current.get_ca_certs(binary_form=True))
    earlier = session.context.get_ca_certs(binary_form=True)
    # `get_ca_certs` leaves out a certificate that is trusted without being a CA.
    if len(earlier) == session.context.cert_store_stats()["x509"] and trusted.issuperset(earlier):
        return True
    return any(_issued(shown, by=root) and _issued(root, by=root) for root in trusted)


def _issued(certificate: bytes, *, by: bytes) -> bool:
    load = x509.load_der_x509_certificate
    try:
        load(certificate).verify_directly_issued_by(load(by))
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion):
        return False
    return True
