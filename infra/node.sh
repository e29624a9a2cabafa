#!/usr/bin/env bash
# What `ray up` runs on a node: `install`, `head`, `worker`, or any command in the node's environment.
set -euo pipefail
home=~/.zerodiff
export PATH="$home/venv/bin:$PATH" RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token
# Ray's metrics ports ask for no token.
export RAY_enable_metrics_collection=0
# Secrets reach jobs and trials by inheritance, and so appear in no command, log or Ray setting.
if [ -f "$home/client.env" ]; then source "$home/client.env"; fi
ulimit -n "$(ulimit -Hn)" || true

case "$1" in
install)
    mkdir -p "$home/jobs"
    [ -x "$home/venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$home/venv"
    "$home/venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$home/constraints.txt"
    # `ray down` and `ray monitor` look for ray on the PATH.
    grep -qsF .zerodiff/venv ~/.bashrc || echo 'PATH=$PATH:~/.zerodiff/venv/bin' >> ~/.bashrc
    ;;
head)
    ray stop
    # With no CPUs or GPUs to offer, the head runs only the driver.
    exec ray start --head --port=6379 --num-cpus=0 --num-gpus=0 --dashboard-host=127.0.0.1 \
        --autoscaling-config="$HOME/ray_bootstrap_config.yaml" "${@:2}"
    ;;
worker)
    ray stop
    exec ray start --address="$RAY_HEAD_IP:6379" "${@:2}"
    ;;
*)
    exec "$@"
    ;;
esac
