"""A store in an S3 bucket."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING

from corevault_engine.stores.protocol import Listed, NoSuchObject, StoreError, StoreFull

# The clients are imported on first use, which commands such as `ls` never make.
if TYPE_CHECKING:
    from minio import Minio
    from minio.credentials.credentials import Credentials

    from corevault_engine.stores.locations import S3Address
    from corevault_engine.stores.ranges import RangeReader

RETRIES, RETRIED_STATUSES = 2, (500, 502, 503, 504)
MAX_PART_BYTES = 5 << 30  # S3's limit
SILENCE_SECONDS = 5
BUSY_SECONDS = 30  # a server is silent while it makes a write durable, or gathers a listing


class S3Store:
    def __init__(self, location: str, address: S3Address) -> None:
        self.location = location
        self.address = address
        self.site = f"host {address.host}"

    def credentials(self) -> Credentials:
        from minio.credentials.providers import AWSConfigProvider, EnvAWSProvider

        profile = self.address.profile
        from_variables = not profile and "AWS_ACCESS_KEY_ID" in os.environ
        try:
            return (EnvAWSProvider() if from_variables else AWSConfigProvider(profile=profile)).retrieve()
        except ValueError:
            raise StoreError(
                f"no credentials in the AWS profile {profile!r}"
                if profile
                else "no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or add ?profile="
            ) from None

    def connect(self, credentials: Credentials | None, seconds: float | None = None) -> Minio:
        """A client with short time-outs; an anonymous one without credentials."""
        import urllib3
        from minio import Minio

        # Another store is asked sooner than this one is retried, and a store may not send us elsewhere.
        retries = urllib3.Retry(RETRIES, connect=0, read=0, redirect=False, status_forcelist=RETRIED_STATUSES)
        retries.respect_retry_after_header = False
        return Minio(
            self.address.endpoint,
            access_key=credentials.access_key if credentials else None,
            secret_key=credentials.secret_key if credentials else None,
            session_token=credentials.session_token if credentials else None,
            secure=self.address.secure,
            region=self.address.region,  # saves a request
            http_client=urllib3.PoolManager(timeout=seconds or SILENCE_SECONDS, maxsize=64, retries=retries),
        )

    @cached_property
    def _client(self) -> Minio:
        return self.connect(self.credentials())

    @cached_property
    def _patient_client(self) -> Minio:
        return self.connect(self.credentials(), BUSY_SECONDS)

    @cached_property
    def _reader(self) -> RangeReader:
        from corevault_engine.stores.ranges import RangeReader

        # The SDK knows which hosts want the bucket in their name. Without credentials it signs nothing.
        base_url = self.connect(None).presigned_get_object(*self._object("x")).removesuffix("x")
        return RangeReader(base_url, self.address.region, self.credentials(), SILENCE_SECONDS)

    def prepare(self) -> None:
        with _errors():
            if not self._client.bucket_exists(self.address.bucket):
                with _ignoring("BucketAlreadyOwnedByYou"):  # two stores may share a bucket
                    self._client.make_bucket(self.address.bucket)

    def read(self, name: str, start: int, length: int) -> bytes:
        for _ in range(1 + RETRIES):
            with _errors():
                status, body = self._reader.get(name, start, length)
            if status not in RETRIED_STATUSES:
                break
        if status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
            return body[:length]
        if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return b""
        code = re.search(rb"<Code>(\w+)</Code>", body)
        raise _refusal(code[1].decode() if code else f"HTTP {status}")

    def write(self, name: str, data: bytes) -> None:
        with _errors():
            # One request: a multipart upload would leave hidden parts behind after a crash.
            self._patient_client.put_object(
                *self._object(name), io.BytesIO(data), len(data), part_size=MAX_PART_BYTES
            )

    def delete(self, name: str) -> None:
        with _errors():
            self._patient_client.remove_object(*self._object(name))

    def list(self) -> Iterator[Listed]:
        with _errors():
            for found in self._patient_client.list_objects(
                self.address.bucket, self.address.prefix, recursive=True
            ):
                name = (found.object_name or "").removeprefix(self.address.prefix)
                modified = found.last_modified.timestamp() if found.last_modified else 0.0
                yield Listed(name, found.size or 0, modified)

    def keeps_versions(self) -> bool:
        with _errors(), _ignoring("NotImplemented"):
            return self._client.get_bucket_versioning(self.address.bucket).status in ("Enabled", "Suspended")
        return False

    def _object(self, name: str) -> tuple[str, str]:
        return self.address.bucket, self.address.prefix + name


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except Exception as error:  # whatever a store's answer makes the SDK raise is that store's failure
        code = _code(error)
        raise (StoreError(_cause(error)) if code is None else _refusal(code)) from None


@contextmanager
def _ignoring(code: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _code(error) != code:
            raise


def _code(error: Exception) -> str | None:
    from minio import S3Error

    return error.code or "" if isinstance(error, S3Error) else None


def _refusal(code: str) -> StoreError:
    if code == "NoSuchKey":
        return NoSuchObject("the shard is missing")
    if code in ("XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"):
        return StoreFull("the bucket is full")
    if code in ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"):
        return StoreError(f"the credentials were refused ({code})")
    return StoreError("no such bucket" if code == "NoSuchBucket" else f"S3 error {code[:80]!r}")


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return ascii(str(error)[:200])[1:-1]
