"""A model on the Hugging Face Hub, read through the usual local cache."""

from dataclasses import replace
from pathlib import Path

from nnvitals.errors import AccessError, Error, InputError, NotFoundError, StorageError
from nnvitals.sources.containers.folder import MAIN_FILES, list_checkpoint, list_path
from nnvitals.sources.tensor import Listing

_TIMEOUT_SECONDS = 10


def list_hub_model(repo: str) -> Listing:
    import huggingface_hub as hub

    # The client raises its HTTP library's exceptions too, and has changed library more than once.
    try:
        info = hub.HfApi().model_info(repo, timeout=_TIMEOUT_SECONDS)
    except Exception as error:
        if cached := _list_cached(repo):
            return cached
        raise _explain(repo, error) from error

    def fetch(name: str) -> Path:
        if isinstance(path := hub.try_to_load_from_cache(repo, name, revision=info.sha), str):
            return Path(path)
        try:
            # Asking for the branch, not the commit, is what lets the cache serve it offline.
            downloaded = Path(hub.hf_hub_download(repo, name))
        except Exception as error:
            raise _explain(repo, error) from error
        if info.sha not in downloaded.parts:
            raise StorageError(f"{repo} was updated during the download. Run the analysis again.")
        return downloaded

    return list_checkpoint(repo, [file.rfilename for file in info.siblings or ()], fetch)


def _list_cached(repo: str) -> Listing | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        paths = [try_to_load_from_cache(repo, name) for name in MAIN_FILES]
    except HFValidationError:
        return None
    for path in paths:
        if isinstance(path, str):
            listing = list_path(Path(path).parent)
            note = "The hub could not be asked for a newer version, so this is the cached copy."
            return replace(listing, source=repo, notes=(*listing.notes, note))
    return None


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
