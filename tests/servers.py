"""A real PostgreSQL server of our own, in a private folder."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from pg8000.native import Connection

PASSWORD = "s3cret-Pa55"


@dataclass(frozen=True)
class Server:
    """It listens on a socket in its `folder`, and if asked on a `port` of 127.0.0.1."""

    folder: Path
    port: int

    def run(self, sql, database="postgres", **parameters):
        path = f"{self.folder}/.s.PGSQL.{self.port}"
        with Connection("auditor", database=database, password=PASSWORD, unix_sock=path) as connection:
            return connection.run(sql, **parameters)


def make_certificate(folder, name, issuer=None, address=None):
    """Writes `name.crt` and `name.key`. With no `issuer`, it is an authority."""
    command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if issuer:
        command += ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key", "-addext", "basicConstraints=CA:FALSE"]
    if address:
        command += ["-addext", f"subjectAltName=IP:{address}"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running_postgresql(loopback=False, tls=False):
    """With `tls`, its certificate is for 127.0.0.1, from `authority.crt`, and the user `carded` logs in by certificate."""
    folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), *os.get_exec_path()]
    if not (initdb := shutil.which("initdb", path=os.pathsep.join(map(str, folders)))):
        pytest.skip("PostgreSQL is not installed")
    # The server refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        port = free_port() if loopback else 5432
        options = f"-k {folder} -p {port} -c fsync=off -c listen_addresses={'127.0.0.1' if loopback else ''}"
        (folder / "password").write_text(PASSWORD)
        if tls:
            make_certificate(folder, "authority")
            make_certificate(folder, "server", "authority", "127.0.0.1")
            make_certificate(folder, "carded", "authority")
            options += f" -c ssl=on -c ssl_cert_file={folder}/server.crt -c ssl_key_file={folder}/server.key"
            options += f" -c ssl_ca_file={folder}/authority.crt"
        if user:
            for path in (folder, *folder.iterdir()):
                shutil.chown(path, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", folder / "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        login = ("-U", "auditor", "-A", "scram-sha-256", "--pwfile", "password")
        run("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        if tls:
            rules = folder / "data/pg_hba.conf"
            rules.write_text("hostssl all carded 127.0.0.1/32 cert\n" + rules.read_text())
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield Server(folder, port)
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
