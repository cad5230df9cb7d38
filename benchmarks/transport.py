"""What HTTP/2 and TLS add to the bytes that the ledger counts, as a loopback proxy sees it."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cluster import Cluster
from benchmarks.proxy import HOST, Proxy
from bitlogit.journal.invite import Address, Invite

WORKERS = 4


def measure(folder: Path, scheme: str, tls: bool) -> str:
    proxy = Proxy()
    with Cluster(folder) as cluster, proxy:
        # Advertising any name but a loopback one turns TLS on. The nodes' copy of the invite names the proxy.
        address = Address.parse(proxy.options[-1])
        advertise = ["--advertise", address._replace(host="hub.invalid" if tls else HOST)]
        cluster.coordinator("--workers", WORKERS, "--scheme", scheme, *proxy.options, *advertise)
        while not (invite := Invite.read(cluster.invite)):
            time.sleep(0.01)
        cluster.invite = cluster.folder / "invite"
        replace(invite, address=str(address)).write(cluster.invite)
        for node in range(WORKERS):
            cluster.node(str(node))
        result = cluster.result()
    counted = f"{result['uplink']['wire_bytes']:,} up and {result['downlink']['wire_bytes']:,} down"
    passed = f"{proxy.uplink_bytes:,} up and {proxy.downlink_bytes:,} down"
    return f"{scheme}, {'TLS' if tls else 'no TLS'}: wire_bytes {counted}; TCP carried {passed}"


def main() -> None:
    for scheme in ("grouped", "score", "pooled"):
        for tls in (False, True):
            with TemporaryDirectory() as folder:
                print(measure(Path(folder), scheme, tls))


if __name__ == "__main__":
    main()
