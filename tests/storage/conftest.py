import pytest

from tests.support.storage import S3


@pytest.fixture
def s3(project):
    """An empty bucket on loopback, which the project's commands can use."""
    server = S3()
    project.env |= server.env
    yield server
    server.stop()


@pytest.fixture
def s3_here(monkeypatch):
    """An empty bucket on loopback, which this process can use."""
    import s3fs

    server = S3()
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()  # each holds the endpoint of an earlier test
    yield server
    server.stop()
