"""Fixtures for real services. One that isn't installed skips its tests, or in CI fails them."""

import os
import uuid
from contextlib import ExitStack

import pytest

from tests.support import servers
from tests.support.servers import PASSWORD, free_port, sql, wait_until
from turnkeep.stores import InMemoryStore


def _needs(module, extra):
    try:
        __import__(module)
    except ImportError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs turnkeep[{extra}]")


@pytest.fixture(scope="session")
def redis_server():
    _needs("redis", "redis")
    with servers.Redis() as server:
        yield server


@pytest.fixture(scope="session")
def redis_cluster(redis_server):
    """Three primaries, each with a third of the slots."""
    with ExitStack() as stack:
        buses = [free_port() for _ in range(3)]
        nodes = [
            stack.enter_context(servers.Redis("--cluster-enabled", "yes", "--cluster-port", bus))
            for bus in buses
        ]
        clients = [node.client() for node in nodes]
        for n, client in enumerate(clients):
            client.execute_command("CLUSTER", "ADDSLOTS", *range(16384)[n * 5462 : (n + 1) * 5462])
            client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_until(
            lambda: all(b"state:ok" in c.execute_command("CLUSTER", "INFO") for c in clients),
            "the Cluster",
        )
        yield nodes


@pytest.fixture(scope="session")
def postgres_server():
    _needs("psycopg", "postgres")
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer_server(postgres_server):
    with servers.PgBouncer(postgres_server) as server:
        yield server


@pytest.fixture(scope="session")
def kv_server():
    _needs("httpx", "cloudflare")
    with servers.Miniflare() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    _needs("boto3", "s3")
    with servers.Minio() as server:
        yield server


@pytest.fixture
def memory_store():
    return InMemoryStore()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def redis_url(redis_server):
    return redis_server.fresh_url()


@pytest.fixture
def cluster_url(redis_cluster):
    return [node.fresh_url() for node in redis_cluster].pop()


@pytest.fixture
def postgres_url(postgres_server):
    url = postgres_server.fresh_url()
    yield url
    sql(postgres_server.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def pgbouncer_url(pgbouncer_server, postgres_url):
    return pgbouncer_server.through(postgres_url)


@pytest.fixture
def no_certificates(monkeypatch, tmp_path):
    """Each new HTTP client loads them all, which takes longer than most tests on loopback."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))


@pytest.fixture
def kv_url(kv_server, monkeypatch, no_certificates):
    monkeypatch.setenv("CLOUDFLARE_BASE_URL", kv_server.base_url)
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", PASSWORD)
    return kv_server.fresh_url()


@pytest.fixture(params=["memory", "sqlite", "redis", "postgres", "kv"])
def any_store(request):
    """An empty store of each kind, to pass as `store=`: a URL, but for the in-memory one."""
    name = "memory_store" if request.param == "memory" else f"{request.param}_url"
    return request.getfixturevalue(name)


@pytest.fixture
def s3_bucket(s3_server, monkeypatch):
    """The URL of an empty bucket, with the environment set to reach it and nothing else."""
    import boto3

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_server.port}",
        "AWS_ACCESS_KEY_ID": "app",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    bucket = f"test-{uuid.uuid4().hex}"
    boto3.Session().client("s3").create_bucket(Bucket=bucket)
    return f"s3://{bucket}"
