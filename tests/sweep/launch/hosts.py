"""Hosts on one machine: each has its own network, processes, name and disk, and an SSH server. This needs root."""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.sweep.harness import wait_for

ROOT = Path(__file__).parents[3]
LAPTOP, SERVICES, HEAD, WORKER = (f"10.77.0.{n}" for n in (1, 2, 3, 4))
CLONE_NEWNET = 0x40000000
# A process tree that ends as a whole with its first process.
ENCLOSED = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
CONNECT = """
until ip link show eth0 > /dev/null 2>&1; do sleep 0.05; done
ip link set lo up && ip addr add "$ADDRESS/24" dev eth0 && ip link set eth0 up && ip route add default dev eth0
"""

# The host keeps this machine's programs and libraries, and sees neither its /tmp nor the project's code.
BOOT = rf"""
set -e
hostname "$NAME"
exec 3< "$VENV"
for folder in "$ROOT"/zerodiff_* /tmp /run /dev/shm; do mount -t tmpfs none "$folder"; done
mkdir -p "$VENV" /run/sshd /tmp/home/.zerodiff
mount --no-canonicalize --bind /proc/self/fd/3 "$VENV"
cd /tmp/home
ln -s "$VENV" .zerodiff/venv
echo "export AWS_EC2_METADATA_DISABLED=true RAY_OVERRIDE_RESOURCES='$RESOURCES' $QUICK" > .bashrc
echo "$PUBLIC_KEY" > keys
sed -E 's|^root:.*|root:*:0:0::/tmp/home:/bin/bash|' /etc/passwd > passwd && mount --bind passwd /etc/passwd
ssh-keygen -q -t ed25519 -N '' -f host_key
touch booted
{CONNECT}
/usr/sbin/sshd -D -f /dev/null -h "$PWD/host_key" -o AuthorizedKeysFile=keys -o StrictModes=no -o PidFile=none &
while :; do wait; sleep 1; done
"""
# Ray notices a lost node sooner than by default.
QUICK = "AUTOSCALER_HEARTBEAT_TIMEOUT_S=15 AUTOSCALER_UPDATE_INTERVAL_S=2"


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def plug_in(pid, address):
    """Give this process's network an eth0 on the lab's bridge."""
    ip(f"link add v{pid} type veth peer name eth0 address 02:00:00:00:00:0{address[-1]} netns {pid}")
    ip(f"link set v{pid} master lab up")


@contextmanager
def private_network():
    """Move this thread, and all that it starts, to a network with no way off the machine."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as outer:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            for command in ("link set lo up", "link add lab type bridge", "link set lab address 02:00:00:00:00:01 up"):
                ip(command)
            for address in (LAPTOP, SERVICES):
                ip(f"addr add {address}/24 dev lab")
            yield
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0


class Host:
    def __init__(self, name, address, public_key, resources="{}"):
        self.address = address
        self.env = {"NAME": name, "ADDRESS": address, "PUBLIC_KEY": public_key, "RESOURCES": resources}
        self.boot()

    def boot(self):
        env = self.env | {"VENV": sys.prefix, "ROOT": str(ROOT), "QUICK": QUICK, "PATH": os.environ["PATH"]}
        self.process = subprocess.Popen([*ENCLOSED, "--net", "--uts", "bash", "-c", BOOT], env=env, cwd="/")
        self.init = wait_for(psutil.Process(self.process.pid).children)[0]
        self.home = Path(f"/proc/{self.init.pid}/root/tmp/home")
        wait_for((self.home / "booted").exists, 20)
        plug_in(self.init.pid, self.address)

    def kill(self):
        """Its disk goes with it."""
        ip(f"link del v{self.init.pid}")
        self.init.kill()
        self.process.wait()

    def replace(self, keeping=()):
        kept = [(name, (self.home / name).read_bytes()) for name in keeping]
        self.kill()
        self.boot()
        for name, content in kept:
            (self.home / name).parent.mkdir(exist_ok=True)
            (self.home / name).write_bytes(content)
            (self.home / name).chmod(0o700)
