"""Amazon S3 and the servers that speak its protocol, through boto3."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import boto3
import urllib3
from botocore import exceptions
from botocore.config import Config

from shardmill.storage import client
from shardmill.storage.client import Client, Download, Page, RequestFault, Stat

# One request carries at most 5 GiB. Below this size we use one, because a killed multipart upload
# leaves parts that no listing shows and that are billed.
MULTIPART_BYTES = 4 << 30

_FAULT_OF_CODE = {
    "RequestTimeout": RequestFault.TRANSIENT,
    "BadDigest": RequestFault.TRANSIENT,
    "IncompleteBody": RequestFault.TRANSIENT,
    "InternalError": RequestFault.TRANSIENT,
    "SlowDown": RequestFault.TRANSIENT,
    "ConditionalRequestConflict": RequestFault.TRANSIENT,  # two conditional writes crossed
    "AccessDenied": RequestFault.DENIED,
    "ExpiredToken": RequestFault.SETUP,
    "InvalidAccessKeyId": RequestFault.SETUP,
    "InvalidToken": RequestFault.SETUP,
    "RequestTimeTooSkewed": RequestFault.SETUP,
    "SignatureDoesNotMatch": RequestFault.SETUP,
}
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
    setup_errors = (exceptions.BotoCoreError, ValueError)  # ValueError: a malformed endpoint

    def __init__(self) -> None:
        config = Config(
            max_pool_connections=client.CONNECTIONS,
            connect_timeout=client.CONNECT_SECONDS,
            read_timeout=client.SILENCE_SECONDS,
            # Bucket retries, so that a fault in the middle of a body is covered too.
            retries={"total_max_attempts": 1},
        )
        self._s3 = boto3.session.Session().client("s3", config=config)

    def classify(self, error: BaseException) -> RequestFault | None:
        if isinstance(error, boto3.exceptions.S3UploadFailedError) and error.__context__:
            error = error.__context__
        if isinstance(error, exceptions.ClientError):
            code = error.response.get("Error", {}).get("Code")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
            return _FAULT_OF_CODE.get(code) or client.fault_of_status(status)
        if isinstance(error, _BROKEN_TRANSFER):
            return RequestFault.TRANSIENT
        return RequestFault.SETUP if isinstance(error, exceptions.BotoCoreError) else None

    def head(self, bucket: str, key: str) -> Stat:
        answer = self._s3.head_object(Bucket=bucket, Key=key)
        metadata = {name.lower(): value for name, value in answer["Metadata"].items()}
        return Stat(key, answer["ContentLength"], _tag(answer), metadata.get(client.WRITER))

    def page(self, bucket: str, prefix: str, *, deep: bool, most: int, token: str | None) -> Page:
        answer = self._s3.list_objects_v2(
            Bucket=bucket,
            Prefix=prefix,
            MaxKeys=most,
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
        answer = self._s3.get_object(Bucket=bucket, Key=key, **part)
        with closing(answer["Body"]) as body:
            if not _tag(answer):  # SeaweedFS answers for a folder as if it were an empty object.
                raise IsADirectoryError(errno.EISDIR, "Is a folder", f"s3://{bucket}/{key}")
            yield Download(
                body.iter_chunks(client.CHUNK), answer.get("ContentLength"), _tag(answer)
            )

    def upload(self, bucket: str, key: str, path: str) -> None:
        headers = {"ContentType": client.content_type(key)}
        if os.path.getsize(path) >= MULTIPART_BYTES:
            self._s3.upload_file(path, bucket, key, ExtraArgs=headers)
            return
        with open(path, "rb") as file:
            self._s3.put_object(Bucket=bucket, Key=key, Body=file, **headers)

    def put_if(self, bucket: str, key: str, data: bytes, tag: str | None, writer: str) -> None:
        self._s3.put_object(
            Bucket=bucket,
            Key=key,
            Body=data,
            ContentType=client.content_type(key),
            Metadata={client.WRITER: writer},
            **({"IfNoneMatch": "*"} if tag is None else {"IfMatch": f'"{tag}"'}),
        )

    def copy(self, bucket: str, source: Stat, to_bucket: str, to_key: str) -> None:
        origin = {"Bucket": bucket, "Key": source.key}
        if source.size >= MULTIPART_BYTES:
            self._s3.copy(origin, to_bucket, to_key)
        else:
            self._s3.copy_object(CopySource=origin, Bucket=to_bucket, Key=to_key)

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        if len(keys) > 1:
            batch = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            answer = self._s3.delete_objects(Bucket=bucket, Delete=batch)
            # A batch succeeds even if its parts fail. Asked alone, each raises its own error.
            keys = [failure["Key"] for failure in answer.get("Errors", ())]
        for key in keys:
            self._s3.delete_object(Bucket=bucket, Key=key)
