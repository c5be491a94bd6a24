"""Raw dumps of each store, taken and loaded with the server's own client and none of turnkeep."""

import json
import re
import sqlite3
import subprocess
import time
from base64 import b64decode, b64encode
from contextlib import closing
from urllib.parse import quote

from tests.support.servers import program, sql


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def read_json(path):
    return json.loads(path.read_text())


def dump_sqlite(url, folder):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
        (folder / "dump.sql").write_text("\n".join(db.iterdump()) + "\n")


def load_sqlite(url, folder):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.executescript((folder / "dump.sql").read_text())


def dump_postgres(url, folder):
    command = [program("pg_dump", "PostgreSQL"), "--inserts", "--no-owner", "--no-acl", url]
    script = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # Comments, psql's own commands and settings differ from one PostgreSQL version to the next.
    (folder / "dump.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", script))


def load_postgres(url, folder):
    sql(url, "SET check_function_bodies = off;" + (folder / "dump.sql").read_text())


def dump_redis(server, folder):
    client, saved = server.client(), {}
    for name in sorted(client.keys()):
        if client.type(name) == b"hash":
            held = {
                "fields": {key.decode(): _as_json(v) for key, v in client.hgetall(name).items()}
            }
        elif client.type(name) == b"zset":
            members = client.zrange(name, 0, -1, withscores=True)
            held = {"members": {member.decode(): str(score) for member, score in members}}
        else:
            held = {"text": client.get(name).decode()}
        saved[name.decode()] = {"expires_at_ms": client.pexpiretime(name), **held}
    write_json(folder / "dump.json", saved)


def load_redis(server, folder):
    with server.client() as client:
        for name, saved in read_json(folder / "dump.json").items():
            if "fields" in saved:
                client.hset(name, mapping={key: _as_bytes(v) for key, v in saved["fields"].items()})
            elif "members" in saved:
                client.zadd(name, saved["members"])
            else:
                client.set(name, saved["text"])
            if saved["expires_at_ms"] > 0:
                client.pexpireat(name, saved["expires_at_ms"])


def dump_kv(server, url, folder):
    values = {
        key["name"]: {
            "expiration": key.get("expiration"),
            "value": _as_json(_kv(server, url, "GET", key["name"]).content),
        }
        for key in server.call("GET", f"/{url.rpartition('/')[2]}/keys").json()["result"]
    }
    write_json(folder / "dump.json", values)


def load_kv(server, url, folder):
    for name, saved in read_json(folder / "dump.json").items():
        # KV keeps a value for at least a minute, also one whose log has expired.
        expiry = saved["expiration"]
        options = {"expiration_ttl": max(60, int(expiry - time.time()))} if expiry else {}
        _kv(server, url, "PUT", name, content=_as_bytes(saved["value"]), params=options)


def _kv(server, url, method, name, **options):
    path = f"/{url.rpartition('/')[2]}/values/{quote(name, safe='')}"
    return server.call(method, path, **options).raise_for_status()


def _as_json(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(data).decode()}


def _as_bytes(value):
    return value.encode() if isinstance(value, str) else b64decode(value["base64"])
