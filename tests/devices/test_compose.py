"""The Compose example, on a real engine."""

import pytest

from deploy.conftest import checkout, engine  # noqa: F401
from deploy.test_compose import new_project  # noqa: F401

pytestmark = pytest.mark.docker


def test_the_example_fits_a_fleet(new_project):  # noqa: F811
    project = new_project("examples/fleet")
    project.compose("up")
    assert project.statuses() == [0, 0]
    assert "with TLS" in project.coordinator.logs().decode()
    (result,) = project.results().values()
    assert result["converged"]
    assert (result["uplink"]["message_bits"], result["uplink"]["summary_bits"]) == (8 * 12_000, 0)
