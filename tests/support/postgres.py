"""Throwaway Postgres servers on loopback, and two things to put in front of them."""

import contextlib
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import unquote, urlsplit

_PATIENCE = 60
_STOP_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_USUAL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)
# `read` returns when our end of the pipe closes, which even SIGKILL cannot skip.
_JANITOR = 'read _; [ -f "$2" ] && kill -"$3" "$(head -n 1 "$2")" && sleep 1; rm -rf "$1"'


def find_binaries() -> Path | None:
    """The folder that holds `initdb` and `postgres`, if a server is installed."""
    folders = []
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    if pg_config := shutil.which("pg_config"):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        folders += map(Path, answer.stdout.splitlines())
    for pattern in _USUAL_FOLDERS:
        folders += sorted(Path("/").glob(pattern), key=_version, reverse=True)
    return next((f for f in folders if (f / "initdb").exists() and (f / "postgres").exists()), None)


def find_pgbouncer() -> Path | None:
    found = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    return Path(found) if found else None


def new_database(admin_dsn: str, template: str | None = None) -> str:
    """Create a database, empty or as a copy of the idle one at the DSN `template`."""
    import psycopg
    from psycopg import sql

    name = f"liteq_{uuid.uuid4().hex[:16]}"
    source = unquote(urlsplit(template).path[1:]) if template else "template1"
    create = sql.SQL("CREATE DATABASE {} TEMPLATE {}")
    with psycopg.connect(admin_dsn, autocommit=True) as connection:
        connection.execute(create.format(sql.Identifier(name), sql.Identifier(source)))
    return urlsplit(admin_dsn)._replace(path=f"/{name}").geturl()


class _Daemon:
    """A server process and its folder. Both go when the block ends, or when we die."""

    _pid_file: str
    _stop_at_once = signal.SIGQUIT

    def __init__(self, host):
        self.host = host
        self.port = _free_port()
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="liteq-pg-"))
        self._janitor = subprocess.Popen(
            [
                *("sh", "-c", _JANITOR, "janitor", self._folder, self._folder / self._pid_file),
                str(self._stop_at_once.value),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            if account := _account():
                os.chown(self._folder, account["user"], account["group"])
            self._set_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        self._halt(self._stop_at_once)
        (self._folder / self._pid_file).unlink(missing_ok=True)
        self._janitor.communicate(b"\n")

    def _set_up(self):
        raise NotImplementedError

    def _spawn(self, *command):
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **_account(),
            )

    def _launch(self, *command, ready):
        self._process = self._spawn(*command)
        deadline = time.monotonic() + _PATIENCE
        while not ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise self._failure(command[0])
            time.sleep(0.01)

    def _halt(self, signum):
        if self._process is not None:
            self._process.send_signal(signum)
            self._process.wait(_PATIENCE)
            self._process = None

    def _failure(self, program):
        log = (self._folder / "log").read_text(errors="replace")
        return RuntimeError(f"{program} failed. Its log ends:\n{log[-2000:]}")


class Server(_Daemon):
    """A new cluster with trust authentication. `dsn` is its superuser's."""

    _pid_file = "data/postmaster.pid"

    def __init__(self, fsync: bool = False, host: str = "127.0.0.1"):
        super().__init__(host)
        binaries = find_binaries()
        if binaries is None:
            raise RuntimeError("No Postgres server found. Run `apt-get install postgresql`.")
        self._binaries = binaries
        self._fsync = fsync
        self.dsn = f"postgresql://postgres@{host}:{self.port}/postgres"

    def start(self):
        """Return once the server takes connections. The port stays the same."""
        if self._process is not None:
            return
        self._launch(
            self._binaries / "postgres",
            *("-D", "data", "-h", self.host, "-p", str(self.port), "-k", ""),
            *("-c", "max_connections=200", "-c", f"fsync={self._fsync}"),
            ready=self._ready,
        )

    def stop(self, mode: str = "fast"):
        """Stop in one of pg_ctl's modes: smart, fast or immediate (a crash)."""
        self._halt(_STOP_SIGNALS[mode])

    def restart(self, mode: str = "fast"):
        self.stop(mode)
        self.start()

    def _set_up(self):
        options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", "-U", "postgres"]
        if self._spawn(self._binaries / "initdb", *options, "data").wait() != 0:
            raise self._failure("initdb")
        self.start()

    def _ready(self):
        try:
            lines = (self._folder / self._pid_file).read_text().splitlines()
        except FileNotFoundError:
            return False
        return lines[:1] == [str(self._process.pid)] and lines[-1].strip() in ("ready", "standby")


class PgBouncer(_Daemon):
    """PgBouncer in transaction mode, in front of the server at `dsn`."""

    _pid_file = "pgbouncer.pid"
    # It has no handler for SIGQUIT, which the background jobs of a shell ignore.
    _stop_at_once = signal.SIGKILL

    def __init__(self, dsn: str, host: str = "127.0.0.1"):
        super().__init__(host)
        self._target = urlsplit(dsn)
        self.dsn = _through(dsn, self.port, host)

    def point_at(self, dsn: str):
        """Start again in front of another server."""
        self._halt(self._stop_at_once)
        (self._folder / self._pid_file).unlink()
        self._target = urlsplit(dsn)
        self._set_up()

    def _set_up(self):
        program = find_pgbouncer()
        if program is None:
            raise RuntimeError("No PgBouncer found. Run `apt-get install pgbouncer`.")
        target = self._target
        user, password = unquote(target.username or "postgres"), unquote(target.password or "")
        (self._folder / "users").write_text(f'"{user}" "{password}"\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={target.hostname} port={target.port or 5432}\n"
            f"[pgbouncer]\nlisten_addr = {self.host}\nlisten_port = {self.port}\n"
            f"unix_socket_dir =\npidfile = {self._pid_file}\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            # Otherwise a lone client always gets the same session, which hides session state.
            "server_round_robin = 1\n"
        )
        for name in ("users", "pgbouncer.ini"):
            (self._folder / name).chmod(0o644)
        self._launch(program, "pgbouncer.ini", ready=self._ready)

    def _ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0


class Proxy:
    """A TCP proxy in front of the server at `dsn`, which can play a bad network."""

    def __init__(self, dsn: str, port: int = 0):
        """It holds its port from now on, and refuses connections until it is entered."""
        target = urlsplit(dsn)
        self._target = (target.hostname, target.port or 5432)
        self._listener = socket.socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.bind(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        self.dsn = _through(dsn, self.port)
        self._flowing = threading.Event()
        self._flowing.set()
        self._closing = False
        self._lock = threading.Lock()
        self._sockets = set()
        self._traps = []
        self._links = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._listener.listen()
        self._acceptor.start()
        return self

    def __exit__(self, *exc_info):
        self._closing = True
        # Closing a listener does not wake a thread that waits in accept().
        socket.create_connection(("127.0.0.1", self.port)).close()
        self._acceptor.join()
        self._listener.close()
        self.cut()
        self.resume()
        for link in self._links:
            link.join()

    def stall(self):
        """Keep connections open, and take new ones, but pass nothing on: not even a close."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def cut(self):
        """Close all current connections. New ones are served."""
        with self._lock:
            _hang_up(*self._sockets)

    def cut_reply_to(self, needle: bytes) -> threading.Event:
        """Once: deliver the next request that holds `needle`, and hang up in place of its answer.

        The event is set when that has happened. A statement that the driver has prepared
        travels without its text, so look for a parameter's value. A commit is COMMIT and a NUL.
        """
        happened = threading.Event()
        with self._lock:
            self._traps.append((needle, happened))
        return happened

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if self._closing:
                client.close()
                return
            try:
                server = socket.create_connection(self._target)
            except OSError:
                client.close()
                continue
            with self._lock:
                self._sockets |= {client, server}
            self._links.append(_in_thread(self._link, client, server))

    def _link(self, client, server):
        sprung = []

        def request(data):
            with self._lock:
                if trap := next((trap for trap in self._traps if trap[0] in data), None):
                    self._traps.remove(trap)
                    sprung.append(trap[1])
            server.sendall(data)

        def answer(data):
            if not sprung:
                client.sendall(data)
                return
            _hang_up(client, server)
            for happened in sprung:
                happened.set()

        with client, server:
            requests = _in_thread(self._pump, client, server, request)
            self._pump(server, client, answer)
            requests.join()
            with self._lock:
                self._sockets -= {client, server}

    def _pump(self, source, sink, deliver):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._flowing.wait()
                deliver(data)
        self._flowing.wait()
        _hang_up(source, sink)


def _in_thread(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _through(dsn, port, host="127.0.0.1"):
    parts = urlsplit(dsn)
    credentials, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{credentials}{at}{host}:{port}").geturl()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def _account():
    """Popen's arguments to drop root, which both servers refuse to run as."""
    if os.geteuid() != 0:
        return {}
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _version(folder):
    return [int(number) for number in re.findall(r"\d+", str(folder))]
