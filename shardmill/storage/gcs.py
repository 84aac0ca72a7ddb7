"""Google Cloud Storage, through Google's client."""

from __future__ import annotations

import base64
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import google_crc32c
import requests
import urllib3
from google.api_core import exceptions
from google.auth import exceptions as auth
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

from shardmill.storage import client
from shardmill.storage.client import Client, Download, Page, RequestFault, Stat

_TIMEOUT = (client.CONNECT_SECONDS, client.SILENCE_SECONDS)
_ONCE = {"timeout": _TIMEOUT, "retry": None}  # Bucket retries, also in the middle of a body
_UPLOAD_CHUNK = 32 << 20  # The client holds one in memory, and its default is 100 MiB.
_LISTED = "items(name,size,generation,contentEncoding),prefixes,nextPageToken"
_BROKEN_TRANSFER = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    urllib3.exceptions.HTTPError,
    DataCorruption,
)
# How Google's token services say that the credentials are at fault. The library's own `retryable`
# is false for a metadata server that does not answer, too.
_REJECTED = re.compile(r"invalid_|unauthorized_|_client\b|access_denied|PERMISSION_DENIED|Reauth")


def _in_blocks(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Gives each block of a body its own timeout. Sent as bytes, all of it has to go within one."""
    if isinstance(request.body, bytes):
        request.body = io.BytesIO(request.body)
    return request


def _stat(blob: Any) -> Stat:
    writer = (blob.metadata or {}).get(client.WRITER)
    return Stat(blob.name, blob.size, str(blob.generation), writer, blob.content_encoding == "gzip")


def _checked_chunks(answer: requests.Response) -> Iterator[bytes]:
    checksum = google_crc32c.Checksum()
    for chunk in answer.raw.stream(client.CHUNK, decode_content=False):
        checksum.update(chunk)
        yield chunk
    # The header describes the whole object, also in the answer for a part of it.
    stated = re.search(r"crc32c=([\w+/=]+)", answer.headers.get("X-Goog-Hash", ""))
    if stated and answer.status_code == 200 and base64.b64decode(stated[1]) != checksum.digest():
        raise DataCorruption(answer, "The bytes that arrived do not match their checksum")


class GcsClient(Client):
    credentials_hint = (
        "Check GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."
    )
    setup_errors = (auth.GoogleAuthError, ValueError)

    def __init__(self, anonymous: bool, payers: Mapping[str, str]) -> None:
        super().__init__(anonymous, payers)
        try:
            self._connect(anonymous=anonymous)
        except auth.DefaultCredentialsError:
            if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
                raise
            self._connect(anonymous=True)

    def _sign_in(self) -> None:
        self._connect(anonymous=False)

    def _connect(self, *, anonymous: bool) -> None:
        # Objects need no project, so look for none.
        gcs = storage.Client(
            project=None, credentials=AnonymousCredentials() if anonymous else None
        )
        # The client has no public way to widen its pool of ten connections.
        session = gcs._http
        session.auth = _in_blocks
        if not session.is_mtls:
            pool = requests.adapters.HTTPAdapter(pool_maxsize=client.CONNECTIONS)
            session.mount("https://", pool)
            session.mount("http://", pool)
        self._gcs, self._session, self.anonymous = gcs, session, anonymous

    def _bucket(self, name: str) -> Any:
        return self._gcs.bucket(name, user_project=self.payers.get(name))

    def _blob(self, bucket: str, key: str) -> Any:
        return self._bucket(bucket).blob(key, chunk_size=_UPLOAD_CHUNK)

    @staticmethod
    def classify(error: BaseException) -> RequestFault | None:
        if isinstance(error, exceptions.Unauthorized) and "Anonymous caller" in str(error):
            return RequestFault.DENIED  # A public bucket may hold private objects.
        if isinstance(error, exceptions.GoogleAPICallError):
            return client.fault_of_status(error.code or 500)
        if isinstance(error, InvalidResponse):
            return client.fault_of_status(error.response.status_code)
        if isinstance(error, _BROKEN_TRANSFER):
            return RequestFault.TRANSIENT
        if isinstance(error, auth.TransportError | auth.RefreshError):
            return RequestFault.SETUP if _REJECTED.search(str(error)) else RequestFault.RENEWAL
        if isinstance(error, auth.GoogleAuthError):
            return RequestFault.SETUP
        # These are OSErrors, and would pass for the fault of one file.
        return RequestFault.SETUP if isinstance(error, requests.RequestException) else None

    def head(self, bucket: str, key: str) -> Stat:
        blob = self._blob(bucket, key)
        blob.reload(**_ONCE)
        return _stat(blob)

    def page(self, bucket: str, prefix: str, *, deep: bool, most: int, token: str | None) -> Page:
        listing = self._gcs.list_blobs(
            self._bucket(bucket),
            prefix=prefix,
            delimiter=None if deep else "/",
            page_size=most,
            page_token=token,
            fields=_LISTED,
            **_ONCE,
        )
        page = next(listing.pages)
        return Page(list(map(_stat, page)), list(page.prefixes), listing.next_page_token)

    @contextmanager
    def get(self, bucket: str, key: str, span: range | None) -> Iterator[Download]:
        # A plain request, because the client's downloads tell the size only after the body.
        url = f"{self._gcs.api_endpoint}/download/storage/v1/b/{bucket}/o/{quote(key, safe='')}"
        headers = {"Accept-Encoding": "gzip"}  # or the server unpacks, and ignores the range
        if span is not None:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        query = {"alt": "media", "userProject": self.payers.get(bucket)}
        with self._session.get(
            url, params=query, headers=headers, stream=True, timeout=_TIMEOUT
        ) as answer:
            if not answer.ok:
                raise exceptions.from_http_response(answer)
            size = answer.headers.get("Content-Length")
            yield Download(
                _checked_chunks(answer),
                None if size is None else int(size),
                answer.headers.get("X-Goog-Generation"),
                packed=answer.headers.get("Content-Encoding") == "gzip",
            )

    def upload(self, bucket: str, key: str, path: str) -> None:
        # While a body is sent, the timeout for connecting is the one that applies.
        self._blob(bucket, key).upload_from_filename(
            path, client.content_type(key), timeout=client.SILENCE_SECONDS, retry=None
        )

    def put_if(self, bucket: str, key: str, data: bytes, tag: str | None, writer: str) -> None:
        blob = self._blob(bucket, key)
        blob.metadata = {client.WRITER: writer}
        blob.upload_from_string(
            data, client.content_type(key), if_generation_match=int(tag or 0), **_ONCE
        )

    def copy(self, bucket: str, source: Stat, to_bucket: str, to_key: str) -> None:
        origin, target = self._blob(bucket, source.key), self._blob(to_bucket, to_key)
        token, _, _ = target.rewrite(origin, **_ONCE)
        while token:
            token, _, _ = target.rewrite(origin, token=token, **_ONCE)

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        def delete_one(key: str) -> None:
            with suppress(exceptions.NotFound):
                self._blob(bucket, key).delete(**_ONCE)

        # Not the client's batches, which hide the errors of all parts but one.
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(delete_one, keys))
