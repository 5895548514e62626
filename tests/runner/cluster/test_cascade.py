"""A cascade on Ray's workers gives the rows of a local run."""

import pytest

from tests.labels.test_cascade import ROWS, TASK, asked, check_labels, models

pytestmark = pytest.mark.xdist_group("ray")


def test_workers_answer_the_sample_and_the_rest(project, server, cluster):
    server.script = models
    project.task(TASK)
    project.numbered(ROWS)
    cluster.add(cpus=2)
    project.run(*project.on_ray, "base_config.ray.workers=2")
    assert len(asked(server, "huge")) == ROWS - check_labels(project)["calls_saved"]
    files, server.calls = project.files(), []
    project.run()
    assert not server.calls and project.files() == files
