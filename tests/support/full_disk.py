"""Fills the disk under a store. Run with TMPDIR on a small file system of its own."""

import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support import servers
from tests.support.logs import fails
from tests.support.turns import turn, whole_turns
from turnkeep import BufferMemory


def main(kind):
    disk = Path(tempfile.gettempdir())
    assert shutil.disk_usage(disk).total < 256 * 1024 * 1024
    with ExitStack() as stack:
        server = {
            "redis": servers.Redis("--appendonly", "yes", "--appendfsync", "always"),
            "postgres": servers.Postgres(),
        }.get(kind)
        store = stack.enter_context(server).fresh_url() if server else disk / "chat.db"
        memory = BufferMemory("s", store=store)
        memory.add(*turn("before"))
        stored = ["before"]

        with suppress(OSError), (disk / "filler").open("wb") as filler:
            while True:
                filler.write(bytes(4096))
        # Redis, told to sync every write, exits when it can't.
        with fails("refused" if kind == "redis" else "disk is full|No space left"):
            for n in range(1000):
                memory.add(*turn(str(n)))
                stored.append(str(n))
        if kind != "redis":
            assert whole_turns(memory) == stored

        (disk / "filler").unlink()
        if kind == "redis":
            server.start()
        memory.add(*turn("after"))
        assert whole_turns(memory) == [*stored, "after"]


if __name__ == "__main__":
    main(sys.argv[1])
