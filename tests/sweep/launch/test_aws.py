"""The shipped files for AWS and containers, as far as they can be tried on one machine."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import boto3
import pytest
import yaml
from ray.autoscaler._private import commands
from ray.autoscaler._private.providers import _get_node_provider
from ray.autoscaler._private.util import prepare_config, validate_config

from zerodiff_sweep.cli import main
from zerodiff_sweep.launch.cluster import possible_nodes
from zerodiff_sweep.launch.site import Capacity
from zerodiff_sweep.study.options import Options

ROOT = Path(__file__).parents[3]


def shipped():
    return yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())


def test_the_cluster_file_passes_rays_schema_and_scales_from_zero_to_a_cap():
    """S13."""
    config = prepare_config(shipped())
    validate_config(config)
    workers = config["available_node_types"]["gpu"]
    assert (workers["min_workers"], workers["max_workers"], config["provider"]["cache_stopped_nodes"]) == (0, 4, False)
    assert "nightly" not in (text := json.dumps(config)) and "ray-wheels" not in text and "0.0.0.0" not in text
    assert Capacity.of(possible_nodes(config, joined=[]), Options()) == Capacity(workers=16, sharers=4, threads=1)


@pytest.mark.slow
def test_what_is_not_filled_in_is_named(tmp_path, capsys):
    options = "--out", str(tmp_path / "out"), "--cluster", str(ROOT / "ray_cluster.yaml")
    assert main(["sweep", "limited_data", *options]) == 2
    assert "fill in `artifacts` in" in capsys.readouterr().err
    up = subprocess.run(
        [
            sys.executable,
            "-m",
            "ray.scripts.scripts",
            "up",
            "-y",
            "--disable-usage-stats",
            ROOT / "infra" / "lab_cluster.yaml",
        ],
        capture_output=True,
        text=True,
    )
    assert up.returncode and "`head_ip` and list of `worker_ips`" in up.stdout + up.stderr


@pytest.mark.slow
def test_nodes_are_created_and_ended(aws, tmp_path, monkeypatch):
    """S13, on moto."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(commands, "exec_cluster", lambda *_, **__: None)  # moto's nodes have no SSH
    monkeypatch.setattr(commands, "POLL_INTERVAL", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    config, session = shipped(), boto3.Session(region_name="us-west-2")
    stacks, ec2 = session.client("cloudformation"), session.client("ec2")
    template = (ROOT / "infra" / "aws.yaml").read_text()
    stacks.create_stack(StackName="zerodiff", TemplateBody=template, Capabilities=["CAPABILITY_NAMED_IAM"])
    [output] = stacks.describe_stacks()["Stacks"][0]["Outputs"]
    session.client("s3").head_bucket(Bucket=output["OutputValue"].removeprefix("s3://"))
    image = ec2.describe_images()["Images"][0]["ImageId"]
    for kind in config["available_node_types"].values():
        kind["node_config"]["ImageId"] = image  # moto resolves no SSM name
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))

    ready = commands._bootstrap_config(config)
    provider = _get_node_provider(ready["provider"], ready["cluster_name"])
    for name, role in (("head", "head"), ("gpu", "worker"), ("gpu", "worker")):
        provider.create_node(ready["available_node_types"][name]["node_config"], {"ray-node-type": role}, 1)

    def nodes():
        return [node for each in ec2.describe_instances()["Reservations"] for node in each["Instances"]]

    kinds = [
        (n["InstanceType"], n.get("InstanceLifecycle"), n["IamInstanceProfile"]["Arn"].split("/")[-1]) for n in nodes()
    ]
    assert kinds == [("m7i.xlarge", None, "zerodiff-head")] + [("g6.xlarge", "spot", "zerodiff-worker")] * 2
    commands.teardown_cluster(str(tmp_path / "cluster.yaml"), True, False, None, False)
    assert [node["State"]["Name"] for node in nodes()] == ["terminated"] * 3


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_the_compose_file_validates_and_publishes_only_ports_with_credentials(tmp_path):
    compose = ["docker-compose", "--file", ROOT / "infra" / "compose.yaml"]
    secrets = [sys.executable, ROOT / "infra" / "services.py", "--secrets-only", "--state", tmp_path]
    assert subprocess.run([*compose, "config"], capture_output=True).returncode
    subprocess.run(secrets, check=True)
    first = (tmp_path / "server.env").read_text()
    subprocess.run(secrets, check=True)
    assert (tmp_path / "server.env").read_text() == first and (tmp_path / "server.env").stat().st_mode & 0o077 == 0
    config = yaml.safe_load(subprocess.check_output([*compose, "--env-file", tmp_path / "server.env", "config"]))
    ports = {(p["host_ip"], p["target"]) for service in config["services"].values() for p in service.get("ports", [])}
    assert ports == {("127.0.0.1", 8333), ("127.0.0.1", 5050)}
