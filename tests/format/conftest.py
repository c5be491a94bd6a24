import shutil

import pytest

from tests.format import dumps


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """The samples name their archive and their SQLite file by relative paths."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TURNKEEP_STORE", raising=False)


@pytest.fixture(params=["sqlite", "redis", "postgres", "kv"])
def released_store(request, empty_folder):
    """The URL of a real store that holds, byte for byte, the test module's `SAMPLES`."""
    kind = request.param
    url, folder = request.getfixturevalue(f"{kind}_url"), request.module.SAMPLES / kind
    shutil.copytree(folder / "archive", "archive")
    if kind == "sqlite":
        dumps.load_sqlite(url, folder)
    elif kind == "postgres":
        dumps.load_postgres(url, folder)
    elif kind == "redis":
        dumps.load_redis(request.getfixturevalue("redis_server"), folder)
    else:
        dumps.load_kv(request.getfixturevalue("kv_server"), url, folder)
    return url
