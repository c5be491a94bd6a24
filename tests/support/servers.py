"""Real servers on loopback, each in a folder of its own, stopped by process id."""

import atexit
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

INSTALLED = Path(__file__).parents[2] / ".services"
PASSWORD = "s3cret-for-tests"

# Below the ports that the system hands to outgoing connections and to listeners on port 0.
_PORTS = range(20_000, 32_000)


def unavailable(what):
    reason = f"needs {what}: run .ci/services"
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name, package):
    folders = [os.environ["PATH"], "/usr/sbin", INSTALLED / "minio/bin"]
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or unavailable(package)


def free_port():
    """A TCP port that stays this process's, also while its server is starting or stopped.

    Holding the UDP port of the same number keeps parallel test workers from choosing it.
    """
    for port in random.SystemRandom().sample(_PORTS, 100):
        with ExitStack() as stack, suppress(OSError):
            claim = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            atexit.register(stack.pop_all().close)
            return port
    raise OSError(f"no port is free in {_PORTS}")


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


class Server:
    """Runs for the length of a `with` block. Subclasses give `command` and `answers`."""

    stop_signal = signal.SIGTERM
    refuses_root = False

    def __init__(self):
        self.port = free_port()
        self.process = None
        self.user = {}
        if self.refuses_root and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        # Not under pytest's folder, which only its owner can enter.
        self.folder = Path(tempfile.mkdtemp(prefix="turnkeep-test-"))
        try:
            if self.user:
                os.chown(self.folder, self.user["user"], self.user["group"])
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        """Whatever must be done once, before the first start."""

    def environment(self):
        return {}

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [str(word) for word in self.command()],
                cwd=self.folder,
                env=os.environ | self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self.user,
            )

        def ready():
            assert self.process.poll() is None, log.read_text()
            with suppress(Exception):
                return self.answers()

        wait_until(ready, type(self).__name__)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(30)

    def process_ids(self):
        return [self.process.pid]

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        pids = self.process_ids()
        try:
            _signal_all(pids, signal.SIGSTOP)
            yield
        finally:
            _signal_all(pids, signal.SIGCONT)


def _signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Redis(Server):
    stop_signal = signal.SIGKILL

    def __init__(self, *options):
        super().__init__()
        self.options = options
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"

    def command(self):
        return [
            program("redis-server", "Redis"),
            *("--bind", "127.0.0.1", "--port", self.port, "--requirepass", PASSWORD),
            *("--save", "", *self.options),
        ]

    def client(self, **options):
        import redis

        return redis.Redis.from_url(self.url, **options)

    def answers(self):
        return self.client().ping()

    def fresh_url(self):
        self.client().flushall()
        return self.url


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # no checkpoint: the next start recovers as after a crash
    refuses_root = True

    def prepare(self):
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        # SCRAM is slow by design, and tests connect thousands of times. PgBouncer uses it.
        options = "-D data -U app --pwfile password -A md5 -E UTF8 --locale C --no-sync"
        command = [program("initdb", "PostgreSQL"), *options.split()]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self.user)

    def command(self):
        # No test cuts the power, and fsync would only make them slow.
        options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        return [program("postgres", "PostgreSQL"), *options.split()]

    def url(self, database="postgres"):
        return f"postgresql://app:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def answers(self):
        return sql(self.url(), "SELECT 1")

    def fresh_url(self):
        database = f"test_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE DATABASE {database}")
        return self.url(database)

    def process_ids(self):
        backends = sql(self.url(), "SELECT pid FROM pg_stat_activity")
        return [self.process.pid, *(pid for (pid,) in backends)]


def sql(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class PgBouncer(Server):
    """In transaction mode, with fewer server connections than the tests have clients."""

    refuses_root = True

    def __init__(self, postgres):
        super().__init__()
        self.postgres = postgres

    def prepare(self):
        (self.folder / "users").write_text(f'"app" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\nserver_idle_timeout = 2\n"
        )

    def command(self):
        return [program("pgbouncer", "PgBouncer"), "pgbouncer.ini"]

    def through(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")

    def answers(self):
        return sql(self.through(self.postgres.url()), "SELECT 1")


class Miniflare(Server):
    def __init__(self):
        super().__init__()
        self.base_url = f"http://127.0.0.1:{self.port}"

    def command(self):
        miniflare = INSTALLED / "node_modules/miniflare"
        if not miniflare.is_dir():
            unavailable("Miniflare")
        script = Path(__file__).with_name("kv_server.mjs")
        return [program("node", "Node.js"), script, miniflare, self.port, PASSWORD]

    def environment(self):
        return {"TMPDIR": str(self.folder)}

    def call(self, method, path, **options):
        import httpx

        url = f"{self.base_url}/accounts/account/storage/kv/namespaces{path}"
        headers = {"Authorization": f"Bearer {PASSWORD}"}
        return httpx.request(method, url, headers=headers, verify=False, **options)

    def answers(self):
        return self.fresh_url()

    def fresh_url(self):
        return f"cloudflare-kv://account/{self.call('POST', '').json()['result']['id']}"


class Minio(Server):
    stop_signal = signal.SIGKILL

    def command(self):
        address = f"127.0.0.1:{self.port}"
        folders = "--certs-dir", "certs", "data"
        return [program("minio", "MinIO"), "server", "--quiet", "--address", address, *folders]

    def environment(self):
        return {
            "MINIO_ROOT_USER": "app",
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }

    def answers(self):
        import httpx

        return httpx.get(f"http://127.0.0.1:{self.port}/minio/health/cluster").is_success
