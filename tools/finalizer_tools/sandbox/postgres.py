"""PostgreSQL, with TLS, passwords, and a login for the operator that is no superuser."""

import os
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox import environment, programs
from finalizer_tools.sandbox.component import Backend
from finalizer_tools.sandbox.folder import HOST
from finalizer_tools.sandbox.processes import Command
from finalizer_tools.sandbox.teardown import OUTSIDE_PREFIX

if TYPE_CHECKING:
    from pwd import struct_passwd

    import psycopg

SUPERUSER = "postgres"
OPERATOR = "finalizers_admin"
SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "ssl": "on",
    "wal_level": "logical",
    "max_prepared_transactions": 10,
    "max_connections": 200,
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",
    "fsync": "off",
}


class Postgres(Backend):
    name = "postgres"
    scheme = "postgresql"

    def command(self) -> Command:
        import pwd

        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # PostgreSQL refuses root
        home = self.folder.path / "data/postgres"
        if not (home / "ready").exists():
            self._initialise(home, user)
        data = home.resolve() / "data"
        (data / "postmaster.pid").unlink(missing_ok=True)  # left by a kill
        settings = [f"--{key}={value}" for key, value in SETTINGS.items()]
        return Command(
            [programs.find("postgres"), "-D", data, "-p", self.port, *settings],
            user=user,
            stop_signal=signal.SIGINT,  # after SIGTERM it would wait for every client to leave
        )

    def _initialise(self, home: Path, user: "struct_passwd | None") -> None:
        initdb = programs.find("initdb")
        closed = [path for path in initdb.parents if not path.stat().st_mode & stat.S_IXOTH]
        if user and closed:
            raise Failure(
                f"postgres refuses to run as root, and {user.pw_name} cannot enter {closed[-1]};"
                " set FINALIZERS_CACHE to a folder that everyone can read"
            )
        if user and not home.exists():
            # `nobody` cannot enter the sandbox's folder, nor perhaps root's TMPDIR.
            home.unlink(missing_ok=True)  # a reboot may have emptied /tmp
            home.symlink_to(tempfile.mkdtemp(prefix=OUTSIDE_PREFIX, dir="/tmp"))
            os.chown(home, user.pw_uid, user.pw_gid)
        data = home.resolve() / "data"
        shutil.rmtree(data, ignore_errors=True)
        options = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        password = self._give(home.resolve() / "password", self.folder.secret(SUPERUSER), user)
        self.process.prepare(
            Command([initdb, *options, "-U", SUPERUSER, f"--pwfile={password}", data], user=user)
        )
        single_user = [programs.find("postgres"), "--single", "-F", "-D", data, "postgres"]
        self.process.prepare(
            Command(single_user, user=user),
            f"CREATE ROLE {OPERATOR} LOGIN CREATEDB CREATEROLE"
            f" PASSWORD '{self.folder.secret(OPERATOR)}'\n",
        )
        for name in ("server.crt", "server.key"):
            self._give(data / name, (self.pki / name).read_text(), user)
        (home / "ready").touch()

    @staticmethod
    def _give(path: Path, text: str, user: "struct_passwd | None") -> Path:
        path.parent.mkdir(exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(text)
        if user:
            os.chown(path, user.pw_uid, user.pw_gid)
        return path

    def is_ready(self) -> bool:
        if not super().is_ready():
            return False
        probe = [str(programs.find("pg_isready")), "--quiet"]
        env = environment.for_child(self.folder.path / "home") | self.env()
        return subprocess.run(probe, env=env).returncode == 0

    def describe(self) -> tuple[dict[str, Any], dict[str, str]]:
        spec = {
            "host": HOST,
            "port": self.port,
            "sslMode": "verify-full",
            "caBundle": self.folder.ca_file.read_text(),
        }
        return spec, {"username": OPERATOR, "password": self.folder.secret(OPERATOR)}

    def env(self) -> dict[str, str]:
        return {
            "PGHOST": HOST,
            "PGPORT": str(self.port),
            "PGUSER": SUPERUSER,
            "PGPASSWORD": self.folder.secret(SUPERUSER),
            "PGDATABASE": "postgres",
        }

    def connect(self, **options: Any) -> "psycopg.Connection[Any]":
        """An autocommit connection: the superuser's to `postgres`, unless options say otherwise."""
        import psycopg

        defaults: dict[str, Any] = {
            "host": HOST,
            "port": self.port,
            "user": SUPERUSER,
            "password": self.folder.secret(SUPERUSER),
            "dbname": "postgres",
            "sslmode": "verify-full",
            "sslrootcert": str(self.folder.ca_file),
            "sslcertmode": "disable",
            "gssencmode": "disable",
            "connect_timeout": 30,
            "autocommit": True,
        }
        with environment.isolated():
            return psycopg.connect(**defaults | options)
