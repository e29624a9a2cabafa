"""What the laptop makes of a job's end, from the words of Ray's own command."""

from types import SimpleNamespace

import pytest
from ray.dashboard.modules.job.cli import _log_job_status
from ray.job_submission import JobStatus

from zerodiff_core.errors import InputError
from zerodiff_sweep.launch.job import Job


def follow(monkeypatch, answer):
    monkeypatch.setattr(Job, "_ray", lambda *_, **__: answer.encode())
    try:
        return Job("cluster.yaml", "job").follow()
    except (InputError, KeyboardInterrupt, OSError) as error:
        return type(error)


@pytest.mark.parametrize(
    ("status", "code", "outcome"),
    [
        ("SUCCEEDED", 0, True),
        ("FAILED", 1, False),
        ("FAILED", 2, InputError),
        ("FAILED", 255, False),
        ("STOPPED", 0, KeyboardInterrupt),
        ("RUNNING", 0, KeyboardInterrupt),
    ],
)
def test_a_jobs_end_is_the_commands_end(monkeypatch, status, code, outcome):
    printed, message = [], f"Job entrypoint command failed with exit code {code}, last available logs"
    monkeypatch.setattr("ray.dashboard.modules.job.cli.cli_logger._print", lambda text, **_: printed.append(text))
    info = SimpleNamespace(status=JobStatus(status), message=message if code else None)
    _log_job_status(SimpleNamespace(get_job_info=lambda _: info), "job")
    assert follow(monkeypatch, "\n".join(printed)) is outcome


def test_a_head_that_does_not_answer_is_not_a_failed_sweep(monkeypatch):
    assert follow(monkeypatch, "ConnectionError: Failed to connect to Ray") is OSError
    assert follow(monkeypatch, "Request failed with status code 404: Job job does not exist.") is InputError
