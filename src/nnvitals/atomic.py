"""Writing a file that appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from nnvitals.errors import storage_errors


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a draft, which takes the place of `path` once it is complete."""
    with storage_errors(f"write {path}"):
        target = path.resolve()  # write through a symbolic link, not over it
        with TemporaryDirectory(dir=target.parent, prefix=".nnvitals-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
