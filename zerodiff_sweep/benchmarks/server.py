"""The time that a model takes to answer through MLflow's server."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pandas as pd

from zerodiff_sweep.benchmarks.measures import Cost, timed

SERVER = "MLflow's server"


def served(model: Path, samples: pd.DataFrame) -> Cost:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [sys.executable, "-m", "mlflow", "models", "serve", "-m", str(model), f"-p{port}", "--env-manager=local"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    quiet = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "PATH": path}
    body = f'{{"dataframe_split": {samples.to_json(orient="split", index=False)}}}'.encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(words, cwd=model, env=quiet, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            return timed(lambda: opener.open(request).read())
        finally:
            server.terminate()
