"""`--cluster http://HOST:8265`: a job through Ray's Jobs API."""

import asyncio
import logging
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from zerodiff_sweep.launch.jobs.job import Job, State, ending

# A driver that is stopped needs more than Ray's 3 s to tell MLflow and give up its lease.
ENVIRONMENT = {"RAY_JOB_STOP_WAIT_TIME_S": "30"}


class RayJob(Job):
    def start(self, program: Path, arguments: list[str]) -> None:
        with self._client() as client:
            client.submit_job(
                entrypoint=f"exec python -u -m zerodiff_sweep {shlex.join(arguments)}",
                submission_id=self.name,
                runtime_env={"working_dir": str(program), "env_vars": ENVIRONMENT},
            )

    def state(self) -> State:
        with self._client() as client:
            try:
                info = client.get_job_info(self.name)
            except RuntimeError as error:
                if "status code 404" in str(error):
                    return "unknown"
                raise
        states: dict[str, State] = {"SUCCEEDED": "succeeded", "STOPPED": "stopped"}
        if not info.status.is_terminal():
            return "under way"
        return states.get(info.status.value) or ending(info.driver_exit_code or None)

    def print_log(self) -> None:
        async def tail(client: Any) -> None:
            async for lines in client.tail_job_logs(self.name):
                print(lines, end="", flush=True)

        with self._client() as client, suppress(RuntimeError):  # the state then tells what became of the job
            asyncio.run(tail(client))
        while self.state() == "under way":  # a proxy may close a quiet connection
            time.sleep(1)

    def cancel(self) -> None:
        with self._client() as client:
            client.stop_job(self.name)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        os.environ.pop("RAY_ADDRESS", None)  # the client would prefer it to the address that it is given
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        logging.disable(logging.INFO)
        try:
            yield JobSubmissionClient(self.cluster)
        except (AuthenticationError, OSError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(":.")
            raise OSError(
                f"cannot use Ray's Jobs API at {self.cluster} ({cause}). "
                "If the cluster has a token, set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN"
            ) from None
        finally:
            logging.disable(logging.NOTSET)
