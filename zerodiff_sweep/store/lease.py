"""Keeps a second driver off a sweep in S3, where no lock dies with its process."""

import time
import uuid

from zerodiff_core.errors import InputError
from zerodiff_sweep.store.bucket import Bucket, S3Error, Stored

KEY = "driver.lease"
SECONDS = 20  # without a renewal, before its driver counts as dead


class Lease:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket, self.holder = bucket, uuid.uuid4().hex.encode()
        self.lost = False

    @property
    def held(self) -> bool:
        stored = self.bucket.get(KEY)
        return stored is not None and stored.age < SECONDS

    def wait(self) -> Stored | None:
        """Until a dead driver's lease has run out. A living one renews it meanwhile."""
        stored = first = self.bucket.get(KEY)
        while first and stored and stored.age < SECONDS:
            if stored.etag != first.etag:
                raise self.refusal()
            time.sleep(1)
            stored = self.bucket.get(KEY)
        return stored

    def take(self) -> None:
        if not self._write(self.wait()):
            raise self.refusal()

    def renew(self) -> None:
        stored = self.bucket.get(KEY)
        self.lost = self.lost or stored is None or not stored.content.startswith(self.holder)
        if self.lost or not self._write(stored):
            raise S3Error(f"this driver has lost its hold on {self.bucket}")

    def release(self) -> None:
        self.renew()
        self.bucket.delete(KEY)

    def refusal(self) -> InputError:
        return InputError(f"another driver is running the sweep in {self.bucket}: see `zerodiff status`")

    def _write(self, over: Stored | None) -> bool:
        condition = {"IfMatch": over.etag} if over else {"IfNoneMatch": "*"}
        return self.bucket.put(KEY, b"%s %d" % (self.holder, time.time_ns()), **condition)
