#!/usr/bin/env bash
# On a node, `node.sh install` installs the locked libraries, and `node.sh COMMAND` runs a command with them.
set -euo pipefail
home=~/.zerodiff
export PATH="$home/venv/bin:$PATH" RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token
# Ray's metrics ports ask for no token.
export RAY_enable_metrics_collection=0
# Without this, Python 3.14.2 cannot join a head with 3.14.8.
export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
# A driver that is stopped needs more than Ray's 3 s to tell MLflow and give up its lease.
export RAY_JOB_STOP_WAIT_TIME_S=30
# Secrets reach jobs and trials by inheritance, and so appear in no command, log or Ray setting.
if [ -f "$home/client.env" ]; then source "$home/client.env"; fi
ulimit -n "$(ulimit -Hn)" || true

[ "$1" = install ] || exec "$@"
mkdir -p "$home/jobs"
[ -x "$home/venv/bin/pip" ] || "${PYTHON:-python3.14}" -m venv "$home/venv"
# What the product and its services need, without the tools of development.
python - "$home/pyproject.toml" > "$home/requirements.txt" <<'END'
import sys, tomllib
project = tomllib.load(open(sys.argv[1], "rb"))["project"]
extras = project["optional-dependencies"]
print(*project["dependencies"], *extras["pretrained"], *extras["services"], sep="\n")
END
pip install --quiet --disable-pip-version-check --requirement "$home/requirements.txt" --constraint "$home/constraints.txt"
# `ray down` and `ray monitor` look for ray on the PATH.
grep -qsF .zerodiff/venv ~/.bashrc || echo 'PATH=$PATH:~/.zerodiff/venv/bin' >> ~/.bashrc
