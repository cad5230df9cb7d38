"""The coordinator's TLS key and certificate: the user's own, or a pair that is made for one run."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bitlogit.errors import InputError
from bitlogit.journal.log import replace_file

OWN_NAME = "coordinator.bitlogit.invalid"
"""Nodes trust the invite's certificate alone, so it needn't name the host, which may change."""
OWN_FILE = "tls.pem"


@dataclass(frozen=True)
class Credentials:
    key: bytes = field(repr=False)
    chain: bytes
    trusted: str  # what the invite pins
    server_name: str


def own_credentials(folder: Path) -> Credentials:
    """Kept in the run's folder, so that the nodes' copies of the invite outlive a restart."""
    path = folder / OWN_FILE
    if not path.exists():
        replace_file(path, _self_signed(), mode=0o600)
    return load_credentials(path, path)


def load_credentials(certificate: Path, key: Path) -> Credentials:
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization

    pem = serialization.Encoding.PEM
    try:
        chain = x509.load_pem_x509_certificates(certificate.read_bytes())
        private = serialization.load_pem_private_key(key.read_bytes(), password=None)
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"{certificate} and {key} must be a PEM certificate and its unencrypted key."
        ) from None
    leaf = chain[0]
    if not _is_usable(private):
        raise InputError(
            f"{key} is a kind of key that gRPC can't use. Use RSA of 2,048 bits or more, P-256 or P-384."
        )
    if leaf.public_key() != private.public_key():
        raise InputError(f"{key} is not the key of the first certificate in {certificate}.")
    if not leaf.not_valid_before_utc <= datetime.now(UTC) <= leaf.not_valid_after_utc:
        raise InputError(f"{certificate} has expired, or is not valid yet. Renew it.")
    names = [
        str(name.value).replace("*", "any")
        for extension in leaf.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ] or [str(name.value) for name in leaf.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    if not names:
        raise InputError(f"{certificate} names no host. Give it a subject alternative name.")
    return Credentials(
        key=private.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        chain=b"".join(link.public_bytes(pem) for link in chain),
        trusted=leaf.public_bytes(pem).decode(),
        server_name=names[0],
    )


def _is_usable(key: object) -> bool:
    """gRPC's clients offer no signatures but these, so with any other key no node could connect."""
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    if isinstance(key, ec.EllipticCurvePrivateKey):
        return isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1)
    return isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048


def _self_signed() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, OWN_NAME)])
    certificate = (
        x509.CertificateBuilder(issuer_name=name, subject_name=name, public_key=key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # the nodes' clocks may be behind
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(OWN_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + private
