"""A file on the hub, read by byte range and never stored.

The hub client's own file objects do not check that the server honoured the range.
"""

import re
import time
from dataclasses import dataclass

import numpy as np

from nnvitals.errors import StorageError
from nnvitals.sources.storage.files import Bytes

_WAITS = (0, 0.2, 1, 4, 10, 30)  # seconds before each attempt
_TIMEOUT_SECONDS = 60
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class RemoteFile:
    label: str
    size: int
    url: str  # names a commit, so that the bytes cannot change

    def read(self, offset: int, length: int) -> Bytes:
        return _fetch(self, offset, length)[0] if length else np.empty(0, np.uint8)


def remote_file(url: str, label: str) -> RemoteFile:
    return RemoteFile(label, _fetch(RemoteFile(label, 0, url), 0, 1)[1], url)


def _fetch(file: RemoteFile, offset: int, length: int) -> tuple[Bytes, int]:
    """Return the bytes, and the size of the whole file."""
    for wait in _WAITS:
        time.sleep(wait)
        try:
            return _request(file, offset, length)
        except StorageError:
            raise
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status and status not in _WORTH_RETRYING:
                raise
            failure = error
    cause = str(failure).partition("\n")[0].rstrip(".") or type(failure).__name__
    raise StorageError(
        f"cannot stream {file.label}, after {len(_WAITS)} attempts: {cause}. Check the connection."
    ) from failure


def _request(file: RemoteFile, offset: int, length: int) -> tuple[Bytes, int]:
    from huggingface_hub import get_session
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

    span = f"{offset}-{offset + length - 1}"
    # The token is looked up here so that it is never part of a record.
    headers = build_hf_headers() | {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
    with get_session().stream(
        "GET", file.url, headers=headers, follow_redirects=True, timeout=_TIMEOUT_SECONDS
    ) as response:
        hf_raise_for_status(response)
        answer = re.fullmatch(rf"bytes {span}/(\d+)", response.headers.get("Content-Range", ""))
        if response.status_code != 206 or not answer or file.size not in (0, int(answer[1])):
            raise StorageError(
                f"cannot stream {file.label}: the server did not send the byte range asked for. "
                "Download the model instead."
            )
        data, received = np.empty(length, np.uint8), 0
        for piece in response.iter_bytes():
            data[received : received + len(piece)] = np.frombuffer(piece, np.uint8)
            received += len(piece)
    if received != length:
        raise ConnectionError(f"{received:,} of {length:,} bytes arrived")
    return data, int(answer[1])
