import os
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chat import calls, result, user
from tests.support.logs import fails
from turnkeep import CompactMemory, delete_sessions
from turnkeep.stores import open_store
from turnkeep.stores._archives import open_archive


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_one_file_is_removed_and_a_missing_one_is_fine(request, tmp_path, kind):
    archive = open_archive(request.getfixturevalue("s3_bucket") if kind == "s3" else str(tmp_path))
    archive.remove("g/gone")
    archive.remove_folder("g")
    for name in "g/gone", "g/gone2":
        archive.put(name, b"data")
    archive.remove("g/gone")
    archive.remove("g/gone")
    assert archive.get("g/gone2") == b"data"
    with fails("archive"):
        archive.get("g/gone")


def test_a_folder_is_removed_while_others_add_to_it_and_remove_it(tmp_path):
    archive = open_archive(str(tmp_path))

    def work(number):
        archive.put(f"g/{number}", b"data")
        if number % 3 == 0:
            archive.remove_folder("g")
            assert not (tmp_path / f"g/{number}").exists()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(400)))
    archive.remove_folder("g")
    assert list(tmp_path.iterdir()) == []


def test_an_endpoint_with_no_scheme_is_a_store_error(s3_bucket, s3_server, monkeypatch):
    secret = "hunter2"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"me:{secret}@127.0.0.1:{s3_server.port}")
    with fails("AWS_ENDPOINT_URL") as caught:
        open_archive(s3_bucket).put("g/name", b"data")
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_a_file_and_the_folders_that_lead_to_it_are_synced(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    open_archive(str(tmp_path / "archive")).put("g/name", b"data")
    paths = "", "archive", "archive/g/name", "archive/g"
    assert synced == [(tmp_path / path).stat().st_ino for path in paths]


@pytest.mark.parametrize("kind", ["sqlite", "redis", "postgres"])
def test_deleting_a_user_finds_their_expired_files_without_listing_everyones(
    request, kind, tmp_path, monkeypatch
):
    store = open_store(request.getfixturevalue(f"{kind}_url"))
    for name, ttl in ("kept", None), ("gone", 0.3):
        scope, archive = {"tenant": "t", "user": name}, tmp_path / name
        memory = CompactMemory("s", store=store, scope=scope, archive=archive, ttl=ttl)
        memory.add(user("Go"), calls("a"), result("a", "a line\n" * 1000))
    time.sleep(0.4)
    monkeypatch.setattr(store, "keys", None)
    assert delete_sessions(store, scope=scope) == 0
    assert [len(list(tmp_path.glob(f"{name}/*/*"))) for name in ("kept", "gone")] == [1, 0]
