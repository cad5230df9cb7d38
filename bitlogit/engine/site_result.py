"""The result of a job that fits nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

from bitlogit.engine.job import Job
from bitlogit.engine.result import FORMAT, Result, enter_traffic
from bitlogit.protocol.transport import Transport


def site_result(
    job: Job,
    transport: Transport,
    overall: Mapping[str, Any],
    by_site: Mapping[int, Mapping[str, Any]],
    warnings: Sequence[str],
) -> Result:
    """Every site has an entry in `by_site`, with its "rows"."""
    lost = [
        f"{transport.names[site]} was lost, and is left out."
        for site in sorted(transport.lost)
        if not by_site[site]["rows"]
    ]
    result = {
        "format": FORMAT,
        "kind": job.kind,
        "rows": sum(site["rows"] for site in by_site.values()),
        "converged": True,
        "reason": None,
        "warnings": [*lost, *warnings],
        **overall,
        "sites": [
            {"name": name, "lost": site in transport.lost, **by_site[site]}
            for site, name in enumerate(transport.names)
        ],
        "job": job.to_json(),
    }
    enter_traffic(result, transport)
    return result
