"""A repository on the Hugging Face Hub, read through the usual cache or streamed by range."""

from dataclasses import dataclass, replace
from pathlib import Path

from nnvitals.errors import AccessError, Error, InputError, NotFoundError, StorageError
from nnvitals.sources.storage.files import File, Folder, LocalFolder, local_file
from nnvitals.sources.storage.remote import remote_file

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class HubFolder:
    repo: str
    revision: str | None
    commit: str
    paths: tuple[str, ...]  # of every file in the repository
    stream: bool
    prefix: str = ""

    @property
    def label(self) -> str:
        return f"{self.repo}/{self.prefix}".rstrip("/")

    def names(self) -> list[str]:
        return sorted({"".join(name.partition("/")[:2]) for name in self._below()})

    def folder(self, name: str) -> "HubFolder":
        return replace(self, prefix=f"{self.prefix}{name.rstrip('/')}/")

    def file(self, name: str) -> File:
        import huggingface_hub as hub

        path, label = self.prefix + name, f"{self.label}/{name}"
        if path not in self.paths:
            raise NotFoundError(f"cannot read {label}: the repository has no such file.")
        try:
            if self.stream and not self._cached(path):
                return remote_file(hub.hf_hub_url(self.repo, path, revision=self.commit), label)
            return local_file(self._download(path), label)
        except Error:
            raise
        except Exception as error:
            raise _explain(self.repo, error) from error

    def on_disk(self) -> Path:
        import huggingface_hub as hub

        if self.stream:
            raise InputError(f"{self.label} is in a format that cannot be streamed. Download it.")
        try:
            snapshot = hub.snapshot_download(
                self.repo, revision=self.revision, allow_patterns=f"{self.prefix}*"
            )
        except Exception as error:
            raise _explain(self.repo, error) from error
        return Path(snapshot, self.prefix)

    def _below(self) -> list[str]:
        return [p.removeprefix(self.prefix) for p in self.paths if p.startswith(self.prefix)]

    def _cached(self, path: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.repo, path, revision=self.commit)
        return Path(found) if isinstance(found, str) else None

    def _download(self, path: str) -> Path:
        from huggingface_hub import hf_hub_download

        # Asking for the branch, not the commit, is what lets the cache serve it offline.
        found = self._cached(path) or Path(hf_hub_download(self.repo, path, revision=self.revision))
        if self.commit not in found.parts:
            raise StorageError(
                f"{self.repo} was updated during the download. Run the analysis again."
            )
        return found


def open_repository(repo: str, revision: str | None, stream: bool) -> Folder:
    """Return the repository at one commit or, if the hub cannot be asked, its cached copy."""
    import huggingface_hub as hub

    # The client raises its HTTP library's exceptions too, and has changed library more than once.
    try:
        info = hub.HfApi().model_info(repo, revision=revision, timeout=_TIMEOUT_SECONDS)
    except Exception as error:
        try:
            snapshot = hub.snapshot_download(
                repo, revision=revision, local_files_only=True, allow_patterns=[]
            )
        except Exception:
            raise _explain(repo, error) from error
        return LocalFolder(Path(snapshot))
    paths = tuple(file.rfilename for file in info.siblings or ())
    return HubFolder(repo, revision, str(info.sha), paths, stream)


def _explain(repo: str, error: Exception) -> Error:
    from huggingface_hub import errors

    sign_in = "sign in with `hf auth login` or set HF_TOKEN"
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return AccessError(
            f"{repo} is gated. Accept its terms at https://huggingface.co/{repo}, then {sign_in}."
        )
    if isinstance(error, errors.HFValidationError):
        return InputError(f"{repo} is neither an existing path nor a hub id such as owner/name.")
    if isinstance(error, errors.RevisionNotFoundError):
        return NotFoundError(f"{repo} has no such revision. Give a branch, a tag or a commit.")
    if status in (401, 403, 404):
        return NotFoundError(
            f"{repo} was not found: there is no such file or folder, and the hub has no such "
            f"model open to you (HTTP {status}). Check the spelling; if it is private or gated, "
            f"{sign_in}."
        )
    cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return StorageError(
        f"{repo} is not a local path, and could not be fetched from the hub: {cause}. "
        "Check the spelling, the connection and the free disk space."
    )
