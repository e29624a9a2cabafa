"""A prefix of an S3 bucket, on AWS or wherever `AWS_ENDPOINT_URL` points."""

import base64
import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import Any

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.files import writing

SCHEME = "s3://"
LARGE = 1 << 20  # bytes, from which a file goes through boto3's managed transfers
PASSING = 408, 409, 429  # the statuses under 500 that are worth another try


class S3Error(OSError):
    """S3 is unreachable, or it refused."""


class Refused(S3Error):
    """S3 is up, and will not do this."""


@dataclass(frozen=True)
class Stored:
    content: bytes
    etag: str
    age: float  # seconds, by the server's clock


@dataclass(frozen=True)
class Bucket:
    """It holds no client and no secret, so it can travel to a worker, which signs with its own credentials."""

    name: str
    prefix: str  # empty, or ending in a slash

    @classmethod
    def at(cls, uri: str) -> Bucket:
        match = re.fullmatch(r"s3://([\w.-]+)(?:/+(.*?))?/*", uri.strip(), re.IGNORECASE)
        if not match:
            raise InputError(f"'{uri}' is not an S3 address such as s3://bucket/folder")
        return cls(match[1], f"{match[2]}/" if match[2] else "")

    def __truediv__(self, folder: str) -> Bucket:
        return Bucket(self.name, f"{self.prefix}{folder}/")

    def __str__(self) -> str:
        return f"{SCHEME}{self.name}/{self.prefix}".rstrip("/")

    def check(self, write: bool = True) -> None:
        try:
            # A listing comes first, since some servers accept a write into a bucket that does not exist.
            self._call("list_objects_v2", Prefix=self.prefix, MaxKeys=1)
            self._call("head_bucket")
            if write:
                self.put(key := f".check-{uuid.uuid4().hex}", b"")
                self.delete(key)
        except S3Error as error:
            raise InputError(f"{error}. Check the bucket's name, AWS_ENDPOINT_URL and the credentials") from None

    def put(self, key: str, content: bytes, **conditions: str) -> bool:
        """One request, so all or nothing, with a checksum that the server verifies. False if a condition fails."""
        checksum = base64.b64encode(_md5(content)).decode()
        lost = ("PreconditionFailed", "ConditionalRequestConflict")
        return bool(
            self._call("put_object", lost, Key=self.prefix + key, Body=content, ContentMD5=checksum, **conditions)
        )

    def get(self, key: str) -> Stored | None:
        answer = self._call("get_object", ("NoSuchKey",), Key=self.prefix + key)
        if not answer:
            return None
        age = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"]) - answer["LastModified"]
        return Stored(answer["Body"], answer["ETag"], age.total_seconds())

    def upload(self, key: str, path: Path) -> None:
        """A large file goes from the disk in parts, each of which is tried several times."""
        if path.stat().st_size < LARGE:
            self.put(key, path.read_bytes())
            return
        with self._errors(), path.open("rb") as file:  # an open file stays whole, also if it is replaced meanwhile
            _client(patient=True).upload_fileobj(file, self.name, self.prefix + key, Config=_transfers())

    def download(self, key: str, path: Path) -> bool:
        """False if there is no such object."""
        if not self._call("head_object", ("404",), Key=self.prefix + key):
            return False
        with self._errors(), writing(path) as file:
            _client(patient=True).download_fileobj(self.name, self.prefix + key, file, Config=_transfers())
        return True

    def delete(self, key: str) -> None:
        self._call("delete_object", Key=self.prefix + key)

    def listing(self, deep: bool = True) -> dict[str, dict[str, Any]]:
        """Each object's `Size`, `ETag` and `LastModified`, by key, but for keys that would lead out of a folder."""
        found: dict[str, dict[str, Any]] = {}
        request = {"Prefix": self.prefix} | ({} if deep else {"Delimiter": "/"})
        while True:
            page = self._call("list_objects_v2", **request)
            found |= {entry["Key"].removeprefix(self.prefix): entry for entry in page.get("Contents", [])}
            if not page["IsTruncated"]:
                return {key: entry for key, entry in found.items() if not {"", ".."} & set(key.split("/"))}
            request["ContinuationToken"] = page["NextContinuationToken"]

    def _call(self, operation: str, expected: tuple[str, ...] = (), /, **arguments: Any) -> Any:
        """The answer, or None after an `expected` error."""
        with self._errors(expected):
            answer = getattr(_client(), operation)(Bucket=self.name, **arguments)
            return answer | {"Body": answer["Body"].read()} if "Body" in answer else answer

    @contextmanager
    def _errors(self, expected: tuple[str, ...] = ()) -> Iterator[None]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError
        from s3transfer.exceptions import RetriesExceededError, S3DownloadFailedError
        from urllib3.exceptions import HTTPError  # botocore lets some through while a body is read

        try:
            yield
        except ClientError as error:
            code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"]["HTTPStatusCode"]
            if code not in expected:
                for_good = status < 500 and status not in PASSING and code != "RequestTimeout"
                raise (Refused if for_good else S3Error)(f"{self}: {error}") from None
        except (Boto3Error, BotoCoreError, HTTPError, RetriesExceededError, S3DownloadFailedError) as error:
            raise S3Error(f"{self}: {error}") from None
        except ValueError as error:  # a malformed endpoint
            raise S3Error(f"{self}: {error}") from None


def endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def same_content(entry: dict[str, Any], content: bytes) -> bool:
    """Where an ETag is no MD5, as under KMS encryption, this only costs a download."""
    return entry["ETag"].strip('"') == _md5(content).hex()


def _md5(content: bytes) -> bytes:
    return hashlib.md5(content, usedforsecurity=False).digest()


def _transfers() -> Any:
    """Each part under way is held in memory."""
    from boto3.s3.transfer import TransferConfig

    return TransferConfig(max_concurrency=4)


@cache
def _client(patient: bool = False) -> Any:
    import boto3
    from botocore.config import Config

    # By default a call to a server that is down blocks for minutes. The upload queue does the long retrying.
    config = Config(connect_timeout=3, read_timeout=10, retries={"mode": "standard", "total_max_attempts": 2})
    if patient:  # urllib3 sends a request's body under the timeout for connecting
        config = Config(connect_timeout=20, read_timeout=30, retries={"mode": "standard", "total_max_attempts": 3})
    # We send an MD5. Over HTTPS the default checksum would go as a trailer, which some servers refuse.
    config = config.merge(Config(request_checksum_calculation="when_required"))
    return boto3.Session().client("s3", config=config)
