"""Errors raised for bad input. Each is also the matching built-in exception."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base of every error that nnvitals raises on purpose."""


class InputError(Error, ValueError):
    """A value or a file's content cannot be used."""


class InputTypeError(InputError, TypeError):
    """An argument is the wrong kind of object."""


class StorageError(Error, OSError):
    """A file or the hub could not be read or written."""


class NotFoundError(StorageError, FileNotFoundError):
    """A file, folder, shard or hub model does not exist."""


class AccessError(StorageError, PermissionError):
    """A file or hub model exists, but may not be used."""


class MissingExtraError(Error, ImportError):
    """A format needs a library that is not installed."""


@contextmanager
def storage_errors(action: str) -> Iterator[None]:
    """Turn an operating-system error into ours, worded as "cannot <action>: <cause>"."""
    try:
        yield
    except Error:
        raise
    except FileNotFoundError as error:
        raise NotFoundError(f"cannot {action}: no such file or folder. Check the path.") from error
    except PermissionError as error:
        raise AccessError(f"cannot {action}: permission denied. Check the permissions.") from error
    except OSError as error:
        raise StorageError(f"cannot {action}: {error.strerror or error}.") from error
