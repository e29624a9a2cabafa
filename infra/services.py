"""Starts MLflow on PostgreSQL, with SeaweedFS as S3, from native programs. Ctrl-C stops them."""

import argparse
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.error import URLError

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from dotenv import dotenv_values

HERE = Path(__file__).resolve().parent
LOOPBACK, S3_PORT, MLFLOW_PORT, BUCKET = "127.0.0.1", 8333, 5050, "zerodiff"
KEYS = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
SECRETS = (*KEYS, "POSTGRES_PASSWORD", "MLFLOW_AUTH_ADMIN_PASSWORD", "MLFLOW_FLASK_SERVER_SECRET_KEY")
# PostgreSQL refuses to run as root, so for root it gets a user namespace.
NOT_ROOT = ["unshare", "--map-user=1", "--map-group=1"] if os.geteuid() == 0 else []


def write_secrets(state: Path, host: str) -> dict[str, str]:
    """They are made once. `server.env` is for the services, and `client.env` for their users."""
    kept = dotenv_values(state / "server.env")
    server = {name: kept.get(name) or secrets.token_hex(20) for name in SECRETS} | {"ZERODIFF_HOST": host}
    client = {name: server[name] for name in KEYS} | {
        "AWS_ENDPOINT_URL": f"http://{host}:{S3_PORT}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "ZERODIFF_ARTIFACTS": f"s3://{BUCKET}",
        "MLFLOW_TRACKING_URI": f"http://{host}:{MLFLOW_PORT}",
        "MLFLOW_TRACKING_USERNAME": "admin",
        "MLFLOW_TRACKING_PASSWORD": server["MLFLOW_AUTH_ADMIN_PASSWORD"],
    }
    for name, values in (("server.env", server), ("client.env", client)):
        (state / name).write_text("".join(f"export {key}={value}\n" for key, value in values.items()))
    return server


def find(program: str, source: str) -> str:
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    if not (path := shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *debian]))):
        sys.exit(f"{program} is not on the PATH. It comes with the package {source}")
    return path


class Services(ExitStack):
    def __init__(self, state: Path, host: str, secret: dict[str, str]) -> None:
        super().__init__()
        self.state, self.host, self.secret = state, host, secret
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: list[str], env: dict[str, str], stop: int = signal.SIGTERM) -> None:
        with (self.state / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                command, cwd=self.state, env=os.environ | env, stdout=log, stderr=log, start_new_session=True
            )
        self.running[name] = process
        self.callback(process.wait)
        self.callback(process.send_signal, stop)

    def watch(self, ready: Callable[[], object]) -> None:
        while True:
            for name, process in self.running.items():
                if process.poll() is not None:
                    sys.exit(f"{name} stopped: see {self.state / name}.log")
            with suppress(URLError, ConnectionError, BotoCoreError, ClientError):
                if ready():
                    return
            time.sleep(0.3)

    def postgres(self) -> str:
        """It listens only on a socket in a private folder, which this returns."""
        programs, data = Path(find("initdb", "postgresql")).resolve().parent, self.state / "postgres"
        if not data.exists():
            subprocess.run(
                [*NOT_ROOT, programs / "initdb", "-A", "trust", "-E", "UTF8", "-U", "postgres", data],
                check=True,
                stdout=subprocess.DEVNULL,
            )
        sockets = self.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # a socket's path must be short
        self.start(
            "postgres",
            [*NOT_ROOT, str(programs / "postgres"), "-D", str(data), "-h", "", "-k", sockets],
            {},
            signal.SIGINT,
        )
        self.watch(lambda: subprocess.run([programs / "pg_isready", "-q", "-h", sockets]).returncode == 0)
        return sockets

    def s3(self) -> None:
        """SeaweedFS's other ports ask for no credentials, so it stays on loopback and one port is passed on."""
        (self.state / "s3").mkdir(exist_ok=True)
        flags = f"-dir=s3 -ip={LOOPBACK} -ip.bind={LOOPBACK} -s3 -s3.port={S3_PORT} -s3.port.iceberg=0"
        flags += " -master.volumeSizeLimitMB=1024 -volume.max=0 -volume.preStopSeconds=0 -master.telemetry=false"
        keys = {name: self.secret[name] for name in KEYS}
        self.start("s3", [find("weed", "seaweedfs, from conda-forge"), "server", *flags.split()], keys)
        if self.host != LOOPBACK:
            ends = f"TCP-LISTEN:{S3_PORT},bind={self.host},fork,reuseaddr,nodelay", f"TCP:{LOOPBACK}:{S3_PORT},nodelay"
            self.start("socat", [find("socat", "socat"), *ends], {})
        client = boto3.Session(*keys.values()).client("s3", "us-east-1", endpoint_url=f"http://{self.host}:{S3_PORT}")
        self.watch(lambda: client.list_buckets()["Buckets"] or client.create_bucket(Bucket=BUCKET))
        self.watch(lambda: client.put_object(Bucket=BUCKET, Key=".ready", Body=b"yes"))

    def mlflow(self, sockets: str) -> None:
        address = f"{self.host}:{MLFLOW_PORT}"
        env = self.secret | {
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{S3_PORT}",
            "PGHOST": sockets,
            "MLFLOW_BACKEND_STORE_URI": "postgresql+psycopg2://postgres@/postgres",
            "MLFLOW_ARTIFACTS_DESTINATION": f"s3://{BUCKET}/mlflow",
            "MLFLOW_AUTH_CONFIG_PATH": str(HERE / "mlflow_auth.ini"),
            "MLFLOW_SERVER_ALLOWED_HOSTS": f"{address},localhost:{MLFLOW_PORT}",
            "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": f"http://{address}",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",
        }
        flags = f"--host {self.host} --port {MLFLOW_PORT} --workers 1 --app-name basic-auth"
        # Under uvicorn, MLflow adds an assistant that runs commands on this machine, and has no switch.
        command = [sys.executable, "-m", "mlflow", "server", *flags.split()]
        self.start("mlflow", [*command, "--gunicorn-opts", "--threads 8 --no-control-socket"], env)
        self.watch(lambda: urllib.request.urlopen(f"http://{address}/health"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default=LOOPBACK, help="this machine's address, as the cluster's nodes reach it")
    parser.add_argument("--state", type=Path, default=HERE / "state", help="the folder for secrets, data and logs")
    parser.add_argument("--secrets-only", action="store_true", help="start nothing, for use with compose.yaml")
    args = parser.parse_args()
    os.umask(0o077)
    state = args.state.resolve()
    state.mkdir(parents=True, exist_ok=True)
    if args.secrets_only:
        write_secrets(state, args.host)
        return
    for port in (S3_PORT, MLFLOW_PORT):
        try:
            socket.create_server((args.host, port)).close()
        except OSError as error:
            sys.exit(f"cannot listen on {args.host}:{port}: {error}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Services(state, args.host, write_secrets(state, args.host)) as services:
        services.s3()
        services.mlflow(services.postgres())
        print(f"MLflow is at http://{args.host}:{MLFLOW_PORT}. For sweeps: source {state / 'client.env'}", flush=True)
        services.watch(lambda: False)


if __name__ == "__main__":
    main()
