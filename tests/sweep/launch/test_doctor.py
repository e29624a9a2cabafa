"""`zerodiff doctor`. tests/core/runtime/test_card.py has its advice on cards."""

import pytest

from zerodiff_sweep.cli import main
from zerodiff_sweep.launch.health import version_findings, versions


def test_nodes_with_different_pythons_are_named():
    hosts = {"head": versions(), "a": versions(), "b": versions() | {"Python": "3.9"}}
    [fault] = (each for each in version_findings(hosts) if not each.ok)
    assert fault.found.endswith("on head, a; 3.9 on b. Install the same Python on every node")


@pytest.mark.slow
def test_a_wrong_bucket_and_a_cache_that_cannot_be_written_fail_with_advice(aws, tmp_path, capsys):
    assert main(["doctor", "--cache", str(tmp_path), "--artifacts", "s3://lab/x"]) == 0
    assert "ok    S3: s3://lab/x can be read and written" in capsys.readouterr().out
    (tmp_path / "file").touch()
    assert main(["doctor", "--cache", str(tmp_path / "file"), "--artifacts", "s3://labb"]) == 1
    cache, s3 = (line for line in capsys.readouterr().out.splitlines() if line.startswith("FAIL"))
    assert "give --cache another folder" in cache and "NoSuchBucket" in s3 and "Check the bucket's name" in s3
