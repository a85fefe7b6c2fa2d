"""A store in S3, or in a server that speaks its protocol."""

import errno
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from cutaway.fleet.copies import AT_ONCE, copies
from cutaway.fleet.extra import require
from cutaway.fleet.places import Place
from cutaway.model.errors import CutawayError
from cutaway.model.masking import MASK, masked_text

_CONNECT_SECONDS, _READ_SECONDS, _ATTEMPTS = 3, 10, 2
KEYS_IN_A_PAGE = 1000
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_USER_IN_URL = re.compile(r"(?<=://)\S*@")
_connecting = threading.Lock()


@dataclass(frozen=True)
class Bucket(Place):
    name: str
    root: str
    """Empty, or with a slash at its end."""

    @classmethod
    def named(cls, after_scheme: str) -> Self:
        name, _, folder = after_scheme.partition("/")
        # The messages repeat nothing, since it may hold a key.
        if "@" in after_scheme or "?" in after_scheme or ":" in name:
            raise CutawayError(
                "a store's address takes no keys, server or options; give s3://BUCKET/FOLDER, "
                "and set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
            )
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise CutawayError("that is not the name of a bucket; give s3://BUCKET/FOLDER")
        require("s3fs", "a store in S3")
        return cls(name, "".join(f"{part}/" for part in folder.split("/") if part))

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.root}".removesuffix("/")

    @property
    def identity(self) -> str:
        server = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
        return f"{self} {_USER_IN_URL.sub('', server).rstrip('/')}"

    def entries(self, folder: str = "", prefix: str = "") -> list[str]:
        start = self.root + (f"{folder}/" if folder else "")
        first = {"Prefix": start + prefix, "Delimiter": "/", "MaxKeys": KEYS_IN_A_PAGE}
        keys, further = set[str](), dict[str, str]()
        while True:
            page = self._call("list_objects_v2", **first, **further)
            files = [each["Key"] for each in page.get("Contents", [])]
            keys.update(files, (each["Prefix"] for each in page.get("CommonPrefixes", [])))
            if not page.get("IsTruncated"):
                return [key.removeprefix(start).rstrip("/") for key in keys - {start}]
            # Two pages are of different moments, and could miss both a joined file and its parts.
            # So the next one goes back to the first file of this one's last recorder.
            recorder = files[-1].rsplit(".", 2)[0] if files else ""
            if earlier := [key for key in files if key < recorder]:
                further = {"StartAfter": earlier[-1]}
            else:
                further = {"ContinuationToken": page["NextContinuationToken"]}

    def put(self, content: Path, path: str) -> None:
        # In one request: the parts of a broken upload would stay, unseen and paid for.
        self._call("put_object", Key=self.root + path, Body=content.read_bytes())

    def get(self, path: str, content: Path) -> None:
        try:
            whole = _file_system().cat_file(f"{self.name}/{self.root}{path}")
        except Exception as error:
            raise self._failure(error) from None
        content.write_bytes(whole)

    def delete(self, path: str) -> None:
        self._call("delete_object", Key=self.root + path)

    def sweep(self, folder: str, prefix: str) -> None:
        """A broken put leaves nothing, and folders are only names."""

    def local_files(self, paths: Sequence[str]) -> list[str]:
        return list(map(str, copies().of(self, paths)))

    def _call(self, method: str, **arguments: object) -> Any:
        try:
            return _file_system().call_s3(method, Bucket=self.name, **arguments)
        except Exception as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> OSError:
        """The libraries raise many kinds, and their texts may hold keys."""
        answer = getattr(error.__cause__, "response", None)
        code = answer.get("Error", {}).get("Code") if isinstance(answer, dict) else None
        kind = type(error).__name__
        if code == "NoSuchKey":
            return FileNotFoundError(errno.ENOENT, "no such file", str(self))
        if code == "AccessDenied":
            return PermissionError(errno.EACCES, "access denied", str(self))
        if code == "NoSuchBucket":
            reason = "no such bucket; create it first"
        elif kind == "NoCredentialsError":
            reason = (
                "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "
                "or for an EC2 instance's role AWS_EC2_METADATA_DISABLED=false"
            )
        elif kind in ("CredentialRetrievalError", "ConfigParseError"):
            # They quote what a program printed, or a file has.
            reason = "cannot read the credentials; try: aws sts get-caller-identity"
        else:
            reason = _without_secrets(" ".join(str(error).split()).rstrip(".") or kind)
        return OSError(errno.EIO, reason, str(self))


def _without_secrets(text: str) -> str:
    for secret in filter(None, map(os.environ.get, _SECRET_VARIABLES)):
        text = text.replace(secret, MASK).replace(quote(secret, safe=""), MASK)
    return masked_text(re.sub(r'(://[^\s"?]*)\?[^\s"]*', r"\1", _USER_IN_URL.sub("", text)))


def _file_system() -> Any:
    settings = frozenset(each for each in os.environ.items() if each[0].startswith("AWS_"))
    with _connecting:
        return _connected(os.getpid(), settings)


@cache
def _connected(_pid: int, _settings: frozenset[tuple[str, str]]) -> Any:
    from aiobotocore.session import AioSession
    from s3fs import S3FileSystem

    session = AioSession()
    # Setting the variable would pass it on to the program, or change a user of the API.
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
        session.get_component("credential_provider").remove("iam-role")
        session.set_config_variable("defaults_mode", "legacy")  # `auto` asks for the region.
    system = S3FileSystem(
        session=session,
        skip_instance_cache=True,
        use_listings_cache=False,
        max_concurrency=1,  # With more, each read first asks for the file's size.
        config_kwargs={
            "connect_timeout": _CONNECT_SECONDS,
            "read_timeout": _READ_SECONDS,
            "retries": {"total_max_attempts": 1},
            "max_pool_connections": AT_ONCE,
        },
    )
    system.retries = _ATTEMPTS
    system.connect()
    return system
