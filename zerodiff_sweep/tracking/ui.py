"""`zerodiff ui`: MLflow's pages for a sweep."""

import os
import shlex
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

from zerodiff_core.errors import InputError
from zerodiff_sweep.tracking.run_index import RunIndex, embedded_uri, tracking_uri

HOST, PORT = "127.0.0.1", 5050  # macOS takes MLflow's usual 5000 for itself
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PYTHONWARNINGS": "ignore",
}


def runs_link(folder: Path, port: int = PORT) -> str:
    """Empty before MLflow has the sweep. Without its last part, a fresh browser lands on a page that shows no runs."""
    experiment, server = RunIndex(folder).experiment(), _server(folder) or f"http://{HOST}:{port}"
    return f"{server}/#/experiments/{experiment[0]}/runs?workflowType=machine_learning" if experiment else ""


def how_to_open(folder: Path) -> str:
    if server := _server(folder):
        return runs_link(folder) or server
    return f"run `zerodiff ui {shlex.quote(str(folder))}`, then open {runs_link(folder) or 'the link that it prints'}"


def serve(folder: Path, port: int) -> None:
    """Become MLflow's server, on loopback."""
    if _server(folder):
        return print(how_to_open(folder))
    if RunIndex(folder).experiment() is None:
        raise InputError(f"MLflow has nothing of {folder} yet: try again in a moment")
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port} ({error}): choose another with --port") from None
    print(f"In a few seconds, open {runs_link(folder, port)}\nCtrl-C stops the server.", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", tracking_uri(folder)]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    # Under uvicorn, MLflow adds an assistant that runs commands for anyone on this machine, and has no switch.
    command += ["--gunicorn-opts", "--log-level warning --threads 8 --no-control-socket"]
    if tracking_uri(folder) == embedded_uri(folder):  # another store's path may be relative
        os.chdir(folder)
    os.execve(sys.executable, command, os.environ | QUIET)


def _server(folder: Path) -> str | None:
    """The tracking server's address, without any password in it."""
    uri = urlsplit(tracking_uri(folder))
    return f"{uri.scheme}://{uri.netloc.rpartition('@')[2]}{uri.path}".rstrip("/") if "http" in uri.scheme else None
