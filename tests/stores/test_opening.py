import re
import subprocess
import sys
import traceback
import uuid
from urllib.parse import quote

import pytest

from tests.support.chat import user
from tests.support.logs import add, fails, records
from tests.support.servers import PASSWORD, free_port, sql, wait_until
from turnkeep import BufferMemory, CompactMemory, stores
from turnkeep.errors import InputError, TurnkeepError
from turnkeep.stores.network import split_secrets
from turnkeep.stores.urls import open_store

SECRET = "hunter2"


@pytest.fixture(params=["redis", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    return done.stdout + done.stderr


def test_equal_urls_share_a_store(any_store):
    assert open_store(any_store) is open_store(any_store)


def test_a_closed_store_reconnects(any_store):
    with open_store(any_store) as store:
        add(store, b"hello")
    assert records(store) == [b"hello"]


def test_closing_all_stores_lets_go_of_their_files(tmp_path):
    add(open_store(tmp_path / "a.db"), b"hello")
    assert (tmp_path / "a.db-wal").exists()
    stores.close_stores()
    assert not (tmp_path / "a.db-wal").exists()


@pytest.mark.parametrize(
    ("given", "public", "password"),
    [
        ("redis://h", "redis://h", None),
        ("REDIS://:pw@h:1/2\n", "redis://h:1/2", "pw"),
        ("rediss://me:p%2F%40@[::1]:1", "rediss://me@[::1]:1", "p/@"),
        ("redis://h?password=p@w&db=3", "redis://h?db=3", "p@w"),
        ("postgres://me@corp:p@#:w@a:1,b:2/db", "postgres://me%40corp@a:1,b:2/db", "p@#:w"),
        ("postgresql:///db?host=/run&password=p+w", "postgresql:///db?host=/run", "p+w"),
        ("postgresql://h?pass%77ord=pw&sslpassword=x", "postgresql://h", "pw"),
        ("postgresql://h?passfile=/f&user=a@b", "postgresql://h?passfile=/f&user=a@b", None),
    ],
)
def test_secrets_are_taken_out_of_a_url(given, public, password):
    url, secrets = split_secrets(given)
    assert (url, secrets.get("password")) == (public, password)


def test_a_stores_url_has_no_secret_and_leads_back_to_it(any_store):
    store = open_store(any_store)
    if hasattr(store, "url"):
        assert open_store(store.url) is store
    assert PASSWORD not in f"{store!r} {getattr(store, 'url', '')}"


def test_the_url_of_a_store_object_leads_back_to_it(url):
    store = type(open_store(url))(url, timeout=5)
    assert open_store(open_store(store).url) is store


def test_another_process_takes_the_password_from_the_environment(url, monkeypatch):
    store = open_store(url)
    add(store, b"hello")
    read = "import sys, turnkeep.stores.urls as u; print(u.open_store(sys.argv[1]).read('log'))"
    monkeypatch.setenv("TURNKEEP_STORE", url)
    assert "[b'hello']" in python(read, store.url)
    monkeypatch.setenv("TURNKEEP_STORE", url.replace("127.0.0.1", "localhost"))
    assert "StoreError" in python(read, store.url)


def test_a_password_may_be_a_query_option(url):
    public, _ = split_secrets(url)
    add(open_store(f"{public}?password={quote(PASSWORD)}"), b"hello")
    assert records(open_store(url)) == [b"hello"]


@pytest.mark.parametrize("scheme", ["postgresql+psycopg", "postgresql+asyncpg", "postgres"])
def test_the_urls_of_orms_and_hosts_work(pgbouncer_url, scheme):
    given = f"{pgbouncer_url.replace('postgresql', scheme)}?pgbouncer=true&sslmode=disable"
    add(open_store(given), b"hello")
    assert records(open_store(pgbouncer_url)) == [b"hello"]


def test_a_valkey_url_works(redis_url):
    add(open_store(redis_url.replace("redis", "valkey")), b"hello")
    assert records(open_store(redis_url)) == [b"hello"]


def test_postgres_tries_the_next_host(postgres_url):
    assert add(open_store(postgres_url.replace("@", f"@127.0.0.1:{free_port()},")), b"a")


def test_closing_ends_the_stores_connections_and_not_the_applications(redis_server, redis_url):
    with redis_server.client(client_name="application") as client:
        own = client.client_id()
        with open_store(f"{redis_url}?client_name=store") as store, open_store(client):
            add(store, b"a")
            assert "store" in [each["name"] for each in client.client_list()]
        wait_until(lambda: "store" not in [each["name"] for each in client.client_list()], "it")
        assert client.client_id() == own


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(url):
    with fails("password") as caught:
        open_store(url.replace(PASSWORD, SECRET)).read("log")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "mistyped",
    [
        "redis:/:{secret}@{host}",
        "redis//:{secret}@{host}",
        "postgresql:me:{secret}@{host}/db",
        "me:{secret}@{host}/db",
        "me:{secret}@redis://{host}",
        "reddis://:{secret}@{host}",
        "host=127.0.0.1 password={secret}",
        "sqlite://me:{secret}@{host}",
        "redis://me:{secret}",
        "redis://:{secret}/x@{host}",
        "redis://:1/{secret}@{host}",
        "redis://:1?{secret}@{host}",
        "redis://:1?a={secret}@{host}",
        "redis://:{secret}@{host}x",
        "redis://:{secret}@{host}/db",
        "redis://:{secret}@[{host}",
        "redis://{host}?pasword={secret}",
        "redis://{host}?token={secret}",
        "redis://:{secret}@{host}",
        "postgresql://me:x@{secret}@{host}/db",
        "postgresql://me:{secret}%zz@{host}/db",
        "postgresql://me:{secret}@{host}/db?sslmode",
        "postgresql://{host}/db?pasword={secret}",
        "postgresql://{host}/db?pwd={secret}",
        "postgresql://{host}/db&password={secret}",
        "postgresql://{host}/db?sslmode=disable?password={secret}",
        "postgresql+psycopg://me:{secret}@{host}/db",
        "postgresql://me:{secret}\udc80@{host}/db",
        "postgresql://me:{secret}%00@{host}/db",
        "postgresql://me:{secret}@{host}/%ff",
        "postgresql://me:{secret}@{host}/db?connect_timeout=soon",
        "redis://:{secret}\ud800@{host}",
        "redis+sentinel://:{secret}@{host}",
        "cloudflare-kv://{secret}@account/namespace",
        "cloudflare-kv://account/namespace?token={secret}",
    ],
)
def test_a_mistyped_url_fails_without_showing_its_password(mistyped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("turnkeep.stores.network._RETRIES", 0)
    location = mistyped.format(secret=SECRET, host=f"127.0.0.1:{free_port()}")
    with pytest.raises(TurnkeepError) as caught:
        store = open_store(location)
        assert SECRET not in store.url
        store.read("log")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("name", ["me@home.db", "12:30.db", "redis.db", "a b/../c.db"])
def test_an_odd_file_name_is_still_a_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert open_store(name).path == tmp_path / name


def test_a_sqlite_url_may_name_sqlalchemys_driver(tmp_path):
    assert open_store(f"sqlite+aiosqlite:///{tmp_path}/a.db").path == tmp_path / "a.db"


def test_opening_connects_to_nothing_and_accepts_both_postgres_schemes():
    pytest.importorskip("psycopg")
    for scheme in "postgres", "postgresql":
        url = f"{scheme}://127.0.0.1:{free_port()}/{uuid.uuid4().hex}"
        assert isinstance(open_store(url), stores.PostgresStore)


def test_a_store_on_the_applications_client_has_no_url(redis_server):
    client = redis_server.client()
    assert open_store(client).url is None
    assert open_store(client) is open_store(client)


def test_async_clients_and_bare_connections_are_refused(postgres_url):
    import psycopg

    redis, pools = pytest.importorskip("redis.asyncio"), pytest.importorskip("psycopg_pool")
    with psycopg.connect(postgres_url) as connection:
        for client in redis.Redis(), pools.AsyncConnectionPool(open=False), connection:
            with pytest.raises(InputError, match="sync"):
                open_store(client)


def test_a_missing_extra_is_named():
    code = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["redis", "psycopg", "cryptography", "httpx"]))
        from turnkeep import stores
        for name in "RedisStore", "PostgresStore", "EncryptedStore", "CloudflareKVStore":
            try:
                getattr(stores, name)
            except ImportError as error:
                print(error)"""
    extras = re.findall(r"pip install 'turnkeep\[(\w+)\]'", python(code))
    assert extras == ["redis", "postgres", "encryption", "cloudflare"]


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ("postgresql", "schema=My%20App&connection_limit=5&sslaccept=accept_invalid_certs"),
        ("postgresql+asyncpg", "search_path=%22My%20App%22&ssl=disable&command_timeout=5"),
    ],
    ids=["Prisma", "asyncpg"],
)
def test_an_orms_url_names_the_schema(postgres_url, pgbouncer_url, scheme, options):
    sql(postgres_url, 'CREATE SCHEMA "My App"')
    store = open_store(f"{pgbouncer_url.replace('postgresql', scheme)}?{options}")
    add(store, b"hello", key="session/s/chat/user/u")
    assert len(store.recent({"user": "u"}, None, None)) == 1
    assert sql(postgres_url, 'SELECT data FROM "My App".turnkeep_records') == [(b"hello",)]
    assert open_store(pgbouncer_url).keys() == []


@pytest.mark.parametrize("option", ["ssl=require", "ssl=True", "sslaccept=strict"])
def test_an_orms_demand_for_tls_is_kept(postgres_url, monkeypatch, option):
    monkeypatch.setattr("turnkeep.stores.network._RETRIES", 0)
    with fails("SSL"):
        open_store(f"{postgres_url}?{option}").read("log")


@pytest.mark.parametrize("value", ["", " "])
def test_an_empty_variable_is_not_taken_for_no_store(monkeypatch, value):
    monkeypatch.setenv("TURNKEEP_STORE", value)
    with pytest.raises(InputError, match="TURNKEEP_STORE"):
        CompactMemory("s")


def test_no_constructor_loads_a_driver_or_touches_a_file_or_a_socket(monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", SECRET)
    address = f"127.0.0.1:{free_port()}"
    locations = "chat.db", "~/chat.db", f"redis://{address}", f"postgres://{address}/db"
    code = """if True:
        import io, os, socket, sys
        from turnkeep import CompactMemory, stores
        os.getcwd = os.stat = os.listdir = os.open = io.open = socket.socket = None
        for location in sys.argv[1:]:
            CompactMemory("s", store=location, archive="archive")
            CompactMemory("s", store=stores.EncryptedStore(location, keys=[bytes(32)]))
        CompactMemory("s", store=stores.SQLiteStore("chat.db"), archive="s3://bucket")
        print({"redis", "psycopg", "httpx", "boto3", "cryptography"} & {*sys.modules})"""
    assert python(code, *locations, "cloudflare-kv://account/namespace") == "set()\n"


def test_a_relative_path_stays_where_it_was_first_used(tmp_path, monkeypatch):
    for folder in "a", "b":
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "a")
    first = BufferMemory("s", store="chat.db")
    first.add(user("In a"))
    monkeypatch.chdir(tmp_path / "b")
    BufferMemory("s", store="chat.db").add(user("In b"))
    first.add(user("In a again"))
    assert [message.text for message in first.transcript()] == ["In a", "In a again"]
    assert BufferMemory("s", store="chat.db").text() == "user: In b"
    stores.close_stores()
    assert not list(tmp_path.glob("*/chat.db-wal"))
