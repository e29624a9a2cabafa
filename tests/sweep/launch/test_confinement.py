"""A local sweep stays on this machine. It runs in a network namespace of its own, so nothing could leave."""

import ipaddress
import re
import shutil
import subprocess
import sys

import pytest

from tests.sweep import harness
from tests.sweep.harness import can_unshare

pytestmark = pytest.mark.skipif(
    not (can_unshare("-rn") and shutil.which("strace") and shutil.which("ip")),
    reason="needs a network namespace, strace and iproute2",
)

OWN_ADDRESS = "192.0.2.1"
# With an address and a default route, the namespace looks like a laptop on a network.
TRACED = f"""
    ip link set lo up && ip link add near type veth peer name far && ip addr add {OWN_ADDRESS}/24 dev near &&
    ip link set near up && ip link set far up && ip route add default dev near &&
    exec strace -f -qq --seccomp-bpf -e trace=bind,connect,sendto,sendmsg,sendmmsg -e signal=none -s 0 -o calls "$@"
"""
WRAPPER = ["unshare", "-rn", "bash", "-c", TRACED, "--"]


def addresses(folder):
    """The call and the address of every use of an internet socket that was not on loopback, and the count of all."""
    pattern = r'(\w+)\(.*sa_family=AF_INET6?, sin6?_port=htons\((\d+)\).*?"([0-9a-f.:]+)"'
    found = re.findall(pattern, (folder / "calls").read_text())
    local = [ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for _, _, address in found]
    # A question to a resolver on loopback would travel on.
    return {(call, at) for (call, port, at), ok in zip(found, local, strict=True) if not ok or port == "53"}, len(found)


def test_the_trace_notices_other_addresses(tmp_path):
    program = (
        f"import socket as s; x = s.create_server(('', 0)); s.create_connection(('{OWN_ADDRESS}', x.getsockname()[1]))"
    )
    subprocess.run([*WRAPPER, sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert addresses(tmp_path)[0] == {("bind", "0.0.0.0"), ("connect", OWN_ADDRESS)}


# Only the command may go without the switches, since what the caller's own imports do is the caller's affair.
FROM_PYTHON = """
import os, sys
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
import mlflow, ray
del os.environ["MLFLOW_DISABLE_TELEMETRY"]
from zerodiff_sweep import sweep

_, study, _, out, _, cache = sys.argv[1:]
assert len(sweep(study, out=out, cache=cache).results) == 1 and not ray.is_initialized()
"""


@pytest.mark.slow
def test_a_sweep_listens_and_connects_on_loopback_only(make_sweep, monkeypatch):
    """Through Python, which runs the command, with the libraries already imported."""
    monkeypatch.setattr(harness, "ZERODIFF", [sys.executable, "-c", FROM_PYTHON])
    sweep = make_sweep(trials=2, seeds=1)
    unset = ["env", "-u", "MLFLOW_DISABLE_TELEMETRY", "-u", "AWS_EC2_METADATA_DISABLED"]
    unset += ["-u", "PYTEST_CURRENT_TEST", "-u", "CI"]  # MLflow keeps quiet by itself where it sees these
    sweep.run(wrapper=[*WRAPPER, *unset])
    strays, count = addresses(sweep.folder)
    assert count > 20 and not strays
