"""The steps from a source to its decoded weights."""

import re
from dataclasses import replace

from nnvitals.sources.containers import list_source
from nnvitals.sources.decoding import decode
from nnvitals.sources.options import SourceOptions
from nnvitals.sources.selection import select
from nnvitals.sources.tensor import Listing

_OF_AN_ADAPTER = re.compile(r"^base_model\.model\.|lora[._]")


def list_weights(source: object, options: SourceOptions, base: object = None) -> Listing:
    listing = list_source(source, options.revision, options.subfolder, options.stream)
    listing = decode(select(listing, options.weights))
    if not any(_OF_AN_ADAPTER.search(tensor.name) for tensor in listing.tensors):
        return listing
    from nnvitals.sources.decoding.lora import apply_adapter

    return apply_adapter(listing, None if base is None else list_weights(base, for_base(options)))


def for_base(options: SourceOptions) -> SourceOptions:
    """These three name a part of the source, and mean nothing in its base."""
    return replace(options, revision=None, subfolder=None, weights=None)
