"""The sandbox's private CA, and one loopback certificate that all of its servers present."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from finalizer_tools.sandbox.folder import HOST

PEM = serialization.Encoding.PEM


def create(directory: Path) -> None:
    """Write ca.crt, server.crt, server.key and tokens.key. The CA's own key is not kept."""
    ca_key, server_key, token_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    signs_certificates = x509.KeyUsage(
        key_cert_sign=True,
        crl_sign=True,
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    names = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address(HOST))]
    ca = (
        _certificate("Sandbox CA", ca_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    server = (
        _certificate("localhost", server_key)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
    )
    for name, draft in [("ca.crt", ca), ("server.crt", server)]:
        (directory / name).write_bytes(draft.sign(ca_key, hashes.SHA256()).public_bytes(PEM))
    for name, key in [("server.key", server_key), ("tokens.key", token_key)]:
        form = serialization.PrivateFormat.TraditionalOpenSSL
        (directory / name).touch(mode=0o600)
        (directory / name).write_bytes(key.private_bytes(PEM, form, serialization.NoEncryption()))


def _certificate(subject: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=Sandbox CA"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=1),
        not_valid_after=now + datetime.timedelta(days=365),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
