import urllib.request

import pytest
from mlflow.store.artifact import s3_artifact_repo
from moto.server import ThreadedMotoServer

from zerodiff_sweep.store import bucket


@pytest.fixture(autouse=True)
def forget_s3_clients():
    """Each keeps the endpoint that it was made with, which means something else outside that test's network."""
    yield
    bucket._client.cache_clear()
    s3_artifact_repo._cached_get_s3_client.cache_clear()


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """moto on loopback in AWS's place, with a bucket called `lab`."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    keys = {"AWS_ACCESS_KEY_ID": "someone", "AWS_SECRET_ACCESS_KEY": "not-for-logs", "AWS_DEFAULT_REGION": "us-east-1"}
    for name, value in (keys | {"AWS_ENDPOINT_URL": endpoint, "XDG_CACHE_HOME": str(tmp_path / "xdg")}).items():
        monkeypatch.setenv(name, value)
    urllib.request.urlopen(urllib.request.Request(f"{endpoint}/moto-api/reset", method="POST"))
    bucket._client().create_bucket(Bucket="lab")
    yield server
    server.stop()
