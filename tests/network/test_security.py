import stat
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.invite import Address, Invite
from bitlogit_cli import health
from bitlogit_coordinator.certificates import load_credentials, own_credentials
from bitlogit_coordinator.hosting import Hosting
from bitlogit_node.connection import connect
from bitlogit_proto.channels import Disconnected
from network.support import experiment, run_node, serving

PEM = serialization.Encoding.PEM


def issue(folder, days=1, key=None):
    """The paths of a certificate that a separate authority signed, and of its key."""
    authority, key = ec.generate_private_key(ec.SECP256R1()), key or ec.generate_private_key(ec.SECP256R1())
    issuer, subject = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("authority", "hub"))
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(
            issuer, subject, key.public_key(), 1, now - timedelta(9), now + timedelta(days)
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("*.hub.invalid")]), critical=False)
        .sign(authority, hashes.SHA256())
    )
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "hub.crt").write_bytes(certificate.public_bytes(PEM))
    (folder / "hub.key").write_bytes(private)
    return folder / "hub.crt", folder / "hub.key"


def test_by_default_the_run_is_on_loopback_and_its_token_is_in_the_invite_alone(bitlogit, tmp_path):
    command = bitlogit("run", "--rows", 1000, "--dim", 2, "--workers", 1, "--out", "out")
    path = tmp_path / "out/invite"
    invite = Invite.read(path)
    assert invite.address.startswith("127.0.0.1:") and len(invite.token) > 40
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    holders = [
        file for file in tmp_path.rglob("*") if file.is_file() and invite.token.encode() in file.read_bytes()
    ]
    assert holders == [path] and invite.token not in command.stdout + command.stderr + repr(invite)


def test_beyond_loopback_there_is_tls_with_a_pinned_certificate(tmp_path):
    out, hosting = tmp_path / "out", Hosting(advertise=Address("hub.invalid", 0))
    with serving(out, experiment(), hosting=hosting) as (coordinator, future):
        # The advertised name is never dialled: the copy of the invite points at the server's real socket.
        invite = replace(
            coordinator.invites[0], address=coordinator.invites[0].address.replace("hub.invalid", "127.0.0.1")
        )
        for certificate in ("", own_credentials(tmp_path).trusted):
            with pytest.raises(Disconnected), connect(replace(invite, certificate=certificate)):
                pass
        invite.write(tmp_path / "invite")
        assert health.check([tmp_path / "invite"]) == 0
        run_node(tmp_path)
        assert future.result()["converged"]
    assert stat.S_IMODE((out / "tls.pem").stat().st_mode) == 0o600
    assert "PRIVATE" not in (out / "invite").read_text()
    with pytest.raises(BitlogitError, match="doesn't answer"):
        health.check([tmp_path / "invite"])


@pytest.mark.parametrize("curve", [ec.SECP256R1(), ec.SECP384R1(), None])
def test_a_users_own_certificate(tmp_path, curve):
    key = ec.generate_private_key(curve) if curve else rsa.generate_private_key(65537, 2048)
    hosting = Hosting(credentials=load_credentials(*issue(tmp_path, key=key)))
    with serving(tmp_path, experiment(), hosting=hosting) as (coordinator, future):
        assert coordinator.invites[0].certificate == (tmp_path / "hub.crt").read_text()
        run_node(tmp_path, deadline=2)
        assert future.result()["converged"]


def test_a_key_with_which_no_node_could_connect_is_refused(tmp_path):
    for key in (ed25519.Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP521R1())):
        with pytest.raises(InputError, match="P-256"):
            load_credentials(*issue(tmp_path, key=key))


def test_a_bad_certificate_is_named(tmp_path):
    certificate, key = issue(tmp_path, days=-1)
    own_credentials(tmp_path)
    for other, cause in [(key, "expired"), (certificate, "PEM"), (tmp_path / "tls.pem", "not the key")]:
        with pytest.raises(InputError, match=cause):
            load_credentials(certificate, other)


def test_a_resumed_run_keeps_its_invite(tmp_path):
    invites = []
    for _ in range(2):
        with serving(tmp_path, experiment(), hosting=Hosting(advertise=Address("hub.invalid", 0))) as (
            ours,
            _,
        ):
            invites.append(ours.invites[0])
    assert invites[0] == invites[1]
