"""`zerodiff ui`: MLflow's pages for a sweep."""

import os
import secrets
import shlex
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

from zerodiff_core.errors import InputError
from zerodiff_sweep.tracking.run_index import RunIndex, tracking_uri

HOST, PORT = "127.0.0.1", 5050  # macOS takes MLflow's usual 5000 for itself
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PYTHONWARNINGS": "ignore",
}


def runs_link(folder: Path, port: int = PORT, token: str = "") -> str:
    """Empty before MLflow has the sweep. Without its last part, a fresh browser lands on a page that shows no runs."""
    experiment, server = RunIndex(folder).experiment(), _server(folder) or f"http://{HOST}:{port}"
    query = f"?token={token}" if token else ""
    return f"{server}/{query}#/experiments/{experiment[0]}/runs?workflowType=machine_learning" if experiment else ""


def how_to_open(folder: Path) -> str:
    if server := _server(folder):
        return runs_link(folder) or server
    return f"run `zerodiff ui {shlex.quote(str(folder))}`, then open the link that it prints"


def check_port(folder: Path, port: int) -> None:
    if not 0 < port < 65536:
        raise InputError(f"a port is a number from 1 to 65535, and not {port}")
    try:
        if not _server(folder):
            socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"cannot listen on port {port} ({error}): choose another with --port") from None


def serve(folder: Path, port: int) -> None:
    """Become MLflow's server, on loopback and behind a token."""
    from zerodiff_sweep.tracking import gate  # every command imports this module, and few need Werkzeug

    if _server(folder):
        return print(how_to_open(folder))
    if RunIndex(folder).experiment() is None:
        raise InputError(f"MLflow has nothing of {folder} yet: try again in a moment")
    token = secrets.token_hex(24)
    print(f"In a few seconds, open {runs_link(folder, port, token)}\nCtrl-C stops the server.", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", tracking_uri(folder)]
    command += ["--artifacts-destination", (folder / "mlartifacts").as_uri()]  # of experiments that users create
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    # Under uvicorn, MLflow adds an assistant that runs commands, and has no switch.
    options = f"--config python:{gate.__name__} --log-level warning --threads 8 --no-control-socket"
    command += ["--gunicorn-opts", options]
    os.execve(sys.executable, command, os.environ | QUIET | {gate.TOKEN_VARIABLE: token})


def _server(folder: Path) -> str | None:
    """The tracking server's address, without any password in it."""
    uri = urlsplit(tracking_uri(folder))
    return f"{uri.scheme}://{uri.netloc.rpartition('@')[2]}{uri.path}".rstrip("/") if "http" in uri.scheme else None
