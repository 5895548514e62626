"""Measures add up over Ray's workers."""

import pytest

from tests.report.test_measure import classify

pytestmark = pytest.mark.xdist_group("ray")


def test_the_measures_equal_those_of_a_local_run(project, server, cluster):
    classify(project, server)
    local = project.counts("ask", "measures")
    cluster.add()
    project.run(*project.on_ray, code=3)
    assert project.counts("ask", "measures") == local
