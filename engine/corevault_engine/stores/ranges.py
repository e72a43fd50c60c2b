"""Signed range requests to one bucket, through libcurl.

Every `get` makes k of them at once. In Python's HTTP stack they would cost more than the server takes, and
queue for the GIL.
"""

import io
import os
import ssl
import weakref
from typing import NamedTuple
from urllib.parse import quote

import pycurl
from minio.credentials.credentials import Credentials

from corevault_engine.stores.protocol import StoreError

_REFUSAL_BYTES = 4096  # of an error document; its code comes first
_BUFFER_BYTES = 256 << 10


class Answer(NamedTuple):
    status: int
    body: bytes  # of at most the length asked for, or that of a refusal


class RangeReader:
    def __init__(self, base_url: str, region: str, credentials: Credentials, silence_seconds: int) -> None:
        """An object's URL is `base_url` and then its name."""
        self._base_url = base_url
        self._idle: list[pycurl.Curl] = []  # each keeps its connection open
        token, trusted = credentials.session_token, ssl.get_default_verify_paths()
        options = {
            pycurl.AWS_SIGV4: f"aws:amz:{region}:s3",
            pycurl.USERNAME: credentials.access_key.encode(),
            pycurl.PASSWORD: credentials.secret_key.encode(),
            pycurl.HTTPHEADER: [f"x-amz-security-token: {token}"] if token else None,
            pycurl.CONNECTTIMEOUT: silence_seconds,
            pycurl.LOW_SPEED_TIME: silence_seconds,
            pycurl.LOW_SPEED_LIMIT: 1,
            pycurl.BUFFERSIZE: _BUFFER_BYTES,
            pycurl.NOSIGNAL: 1,
            # The rest makes it reach and trust the same server as the minio SDK, which writes.
            pycurl.CAINFO: trusted.cafile and os.fsencode(trusted.cafile),
            pycurl.CAPATH: trusted.capath and os.fsencode(trusted.capath),
            pycurl.PROXY: "",
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
        }
        self._options = {option: value for option, value in options.items() if value is not None}
        _readers.add(self)

    def get(self, name: str, start: int, length: int) -> Answer:
        handle, body, room = self._handle(), io.BytesIO(), max(length, _REFUSAL_BYTES)

        def take(chunk: bytes) -> int:
            # To take less than all ends the transfer: a store may send for ever.
            return body.write(chunk[: room - body.tell()])

        handle.setopt(pycurl.URL, self._base_url + quote(name))
        handle.setopt(pycurl.RANGE, f"{start}-{start + length - 1}")
        handle.setopt(pycurl.WRITEFUNCTION, take)
        try:
            handle.perform()
        except pycurl.error as error:
            if body.tell() < room:
                raise StoreError(_cause(handle, *error.args)) from None
        answer = Answer(handle.getinfo(pycurl.RESPONSE_CODE), body.getvalue())
        body.close()  # the idle handle still refers to it
        self._idle.append(handle)
        return answer

    def _handle(self) -> pycurl.Curl:
        try:
            return self._idle.pop()
        except IndexError:
            handle = pycurl.Curl()
            for option, value in self._options.items():
                handle.setopt(option, value)
            return handle

    def hang_up(self) -> None:
        self._idle.clear()


def _cause(handle: pycurl.Curl, code: int, message: str) -> str:
    if code == pycurl.E_OPERATION_TIMEDOUT:
        return "no answer in time"
    number = handle.getinfo(pycurl.OS_ERRNO)
    return os.strerror(number).lower() if number else ascii(message[:200])[1:-1]


_readers: weakref.WeakSet[RangeReader] = weakref.WeakSet()


def _hang_up_all() -> None:
    for reader in list(_readers):
        reader.hang_up()


# A child that dropped these connections would end the parent's TLS sessions.
os.register_at_fork(before=_hang_up_all)
