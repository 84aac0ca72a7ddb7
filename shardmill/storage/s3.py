"""Amazon S3 and the servers that speak its protocol, through boto3."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import boto3
import urllib3
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.credentials import RefreshableCredentials

from shardmill.storage import client
from shardmill.storage.client import Client, Download, Page, RequestFault, Stat

# One request carries at most 5 GiB. Below this size we use one, because a killed multipart upload
# leaves parts that no listing shows and that are billed.
MULTIPART_BYTES = 4 << 30
_SECONDS_TO_SPARE = 5  # of the life of a key that signs a request

_FAULT_OF_CODE = {
    "RequestTimeout": RequestFault.TRANSIENT,
    "BadDigest": RequestFault.TRANSIENT,
    "IncompleteBody": RequestFault.TRANSIENT,
    "InternalError": RequestFault.TRANSIENT,
    "IDPCommunicationError": RequestFault.TRANSIENT,
    "SlowDown": RequestFault.THROTTLED,
    "Throttling": RequestFault.THROTTLED,
    "ConditionalRequestConflict": RequestFault.TRANSIENT,  # two conditional writes crossed
    "AccessDenied": RequestFault.DENIED,
    "ExpiredToken": RequestFault.SETUP,
    "InvalidAccessKeyId": RequestFault.SETUP,
    "InvalidToken": RequestFault.SETUP,
    "RequestTimeTooSkewed": RequestFault.SETUP,
    "SignatureDoesNotMatch": RequestFault.SETUP,
}
_RENEWING = ("AssumeRole", "GetRoleCredentials", "CreateToken")  # requests to STS and SSO
_NOT_RENEWED = (exceptions.CredentialRetrievalError, exceptions.MetadataRetrievalError)
_BROKEN_TRANSFER = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
)


def _tag(answer: dict[str, Any]) -> str:
    return str(answer["ETag"]).strip('"')


class S3Client(Client):
    credentials_hint = (
        "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and for a server "
        "other than Amazon's AWS_ENDPOINT_URL."
    )
    # ValueError: a malformed endpoint
    setup_errors = (exceptions.BotoCoreError, exceptions.ClientError, ValueError)

    def __init__(self, anonymous: bool, payers: Mapping[str, str]) -> None:
        session = boto3.session.Session()
        super().__init__(anonymous, payers)
        self._bare_tags, self._renewing = False, threading.Lock()
        self._connect(session, anonymous=anonymous or session.get_credentials() is None)

    def _sign_in(self) -> None:
        self._connect(boto3.session.Session())

    def _connect(self, session: Any, *, anonymous: bool = False) -> None:
        credentials = None if anonymous else session.get_credentials()
        if credentials is not None:
            credentials.get_frozen_credentials()  # Those of a role are fetched only now.
        elif not anonymous:
            raise exceptions.CredentialRetrievalError(provider="the machine", error_msg="no answer")
        config = Config(
            max_pool_connections=client.CONNECTIONS,
            connect_timeout=client.CONNECT_SECONDS,
            read_timeout=client.SILENCE_SECONDS,
            # Bucket retries, so that a fault in the middle of a body is covered too.
            retries={"total_max_attempts": 1},
            **({"signature_version": UNSIGNED} if anonymous else {}),
        )
        self._boto, self._credentials = session.client("s3", config=config), credentials
        self.anonymous = anonymous

    @property
    def _s3(self) -> Any:
        """After a failed renewal boto3 would sign with expired keys for a minute or more."""
        with self._renewing:
            keys = self._credentials
            if isinstance(keys, RefreshableCredentials) and keys.refresh_needed(_SECONDS_TO_SPARE):
                self._sign_in()
            return self._boto

    def _paying(self, *buckets: str) -> dict[str, str]:
        return {"RequestPayer": "requester"} if self.payers.keys() & buckets else {}

    def _at(self, bucket: str, key: str) -> dict[str, str]:
        return {"Bucket": bucket, "Key": key, **self._paying(bucket)}

    @staticmethod
    def classify(error: BaseException) -> RequestFault | None:
        if isinstance(error, boto3.exceptions.S3UploadFailedError) and error.__context__:
            error = error.__context__
        if isinstance(error, _NOT_RENEWED) or str(error).startswith("Credentials were refreshed"):
            return RequestFault.RENEWAL
        if isinstance(error, exceptions.ClientError):
            code = error.response.get("Error", {}).get("Code")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
            fault = _FAULT_OF_CODE.get(code) or client.fault_of_status(status)
            if error.operation_name.startswith(_RENEWING):
                passing = fault in (RequestFault.TRANSIENT, RequestFault.THROTTLED)
                return RequestFault.RENEWAL if passing else RequestFault.SETUP
            return fault
        if isinstance(error, _BROKEN_TRANSFER):
            return RequestFault.TRANSIENT
        return RequestFault.SETUP if isinstance(error, exceptions.BotoCoreError) else None

    def head(self, bucket: str, key: str) -> Stat:
        answer = self._s3.head_object(**self._at(bucket, key))
        metadata = {name.lower(): value for name, value in answer["Metadata"].items()}
        return Stat(key, answer["ContentLength"], _tag(answer), metadata.get(client.WRITER))

    def page(self, bucket: str, prefix: str, *, deep: bool, most: int, token: str | None) -> Page:
        answer = self._s3.list_objects_v2(
            Bucket=bucket,
            Prefix=prefix,
            MaxKeys=most,
            **self._paying(bucket),
            **({} if deep else {"Delimiter": "/"}),
            **({"ContinuationToken": token} if token else {}),
        )
        return Page(
            [Stat(item["Key"], item["Size"], _tag(item)) for item in answer.get("Contents", ())],
            [item["Prefix"] for item in answer.get("CommonPrefixes", ())],
            answer["NextContinuationToken"] if answer.get("IsTruncated") else None,
        )

    @contextmanager
    def get(self, bucket: str, key: str, span: range | None) -> Iterator[Download]:
        part = {} if span is None else {"Range": f"bytes={span.start}-{span.stop - 1}"}
        answer = self._s3.get_object(**self._at(bucket, key), **part)
        with closing(answer["Body"]) as body:
            if not _tag(answer):  # SeaweedFS answers for a folder as if it were an empty object.
                raise IsADirectoryError(errno.EISDIR, "Is a folder", f"s3://{bucket}/{key}")
            yield Download(
                body.iter_chunks(client.CHUNK), answer.get("ContentLength"), _tag(answer)
            )

    def upload(self, bucket: str, key: str, path: str) -> None:
        headers = {"ContentType": client.content_type(key), **self._paying(bucket)}
        if os.path.getsize(path) >= MULTIPART_BYTES:
            self._s3.upload_file(path, bucket, key, ExtraArgs=headers)
            return
        with open(path, "rb") as file:
            self._s3.put_object(Bucket=bucket, Key=key, Body=file, **headers)

    def put_if(self, bucket: str, key: str, data: bytes, tag: str | None, writer: str) -> None:
        put = partial(
            self._s3.put_object,
            **self._at(bucket, key),
            Body=data,
            ContentType=client.content_type(key),
            Metadata={client.WRITER: writer},
        )
        if tag is None:
            put(IfNoneMatch="*")
            return
        if not self._bare_tags:
            try:
                put(IfMatch=f'"{tag}"')
                return
            except exceptions.ClientError as error:
                refused = self.classify(error) in (RequestFault.CONFLICT, RequestFault.REFUSED)
                if not refused or self.head(bucket, key).tag != tag:
                    raise
        put(IfMatch=tag)  # Some releases of Ceph take the quotes for part of the tag.
        self._bare_tags = True

    def copy(self, bucket: str, source: Stat, to_bucket: str, to_key: str) -> None:
        origin, paying = {"Bucket": bucket, "Key": source.key}, self._paying(bucket, to_bucket)
        if source.size >= MULTIPART_BYTES:
            self._s3.copy(origin, to_bucket, to_key, ExtraArgs=paying)
        else:
            self._s3.copy_object(CopySource=origin, Bucket=to_bucket, Key=to_key, **paying)

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        if len(keys) > 1:
            batch = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            answer = self._s3.delete_objects(Bucket=bucket, Delete=batch, **self._paying(bucket))
            # A batch succeeds even if its parts fail. Asked alone, each raises its own error.
            keys = [failure["Key"] for failure in answer.get("Errors", ())]
        for key in keys:
            self._s3.delete_object(**self._at(bucket, key))
