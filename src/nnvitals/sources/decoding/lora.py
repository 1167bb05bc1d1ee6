"""LoRA adapters: the update s B A alone, or merged into the weights that it was trained on."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nnvitals.errors import InputError
from nnvitals.sources.decoding.formulas import computed, decoded
from nnvitals.sources.decoding.lora_config import check_variant, scale_of
from nnvitals.sources.decoding.numbers import Array, read
from nnvitals.sources.tensor import CONSUMED, Config, Listing, Tensor, renamed

# The module, the part, and in a live model the adapter's name.
_PART = re.compile(
    r"(.*)[._]lora[._](?:embedding_)?(A|B|down|up|magnitude_vector)(?:\.(?!weight$)([^.]+))?"
    r"(?:\.weight)?"
)
_REPLACED = "replaced by the adapter's own copy"
_OF_THE_BASE = "weight of the base, saved with the adapter"
_SYNONYMS = {"down": "A", "up": "B"}
_WRAPPING = re.compile(r"^base_model\.model\.|\.base_layer(?=\.)")


class Update(NamedTuple):
    up: Tensor  # (out, r)
    down: Tensor  # (r, in, *kernel)
    scale: float
    magnitude: Tensor | None  # DoRA's
    scheme: str

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.up.shape[0], *self.down.shape[1:])


def apply_adapter(listing: Listing, base: Listing | None) -> Listing:
    """Replace factors by their update or, if the base is given or alongside, by merged weights."""
    factors = [t for t in listing.tensors if not t.aside and _PART.fullmatch(t.name)]
    is_peft = any(tensor.name.startswith("base_model.model.") for tensor in listing.tensors)
    config = listing.adapter_config() if factors or is_peft or base else {}
    if "adapter_name" not in config:  # a live model can still be analysed without its adapter
        check_variant(config, listing.source)
    if not factors:
        return listing
    updates, tensors = _find_updates(_unwrapped(listing.tensors, config), config)
    if base:
        return replace(base, source=listing.source, tensors=_merge(updates, tensors, base, config))
    # PEFT saves an adapted embedding's base, and trained biases, in an adapter's own file too.
    bases = {t.module: t for t in tensors if ".base_layer." in t.stored_name and len(t.shape) > 1}
    if updates and updates.keys() <= bases.keys():
        return replace(listing, tensors=_merge(updates, tensors, None, config))
    if any(update.magnitude for update in updates.values()):
        example = config.get("base_model_name_or_path") or "SOURCE"
        raise InputError(
            f"{listing.source} is a DoRA adapter, whose update depends on the weights that it was "
            f"trained on. Give them with --base {example}"
        )
    alone = {update.up.name: _alone(module, update) for module, update in updates.items()}
    for copy in (bases[module] for module in updates if module in bases):
        alone[copy.name] = replace(copy.named(f"{copy.name} (base)"), aside=_OF_THE_BASE)
    tensors = [alone.get(tensor.name, tensor) for tensor in tensors]
    note = "These are the adapter's updates. With --base, the merged weights are analysed."
    return replace(listing, tensors=tensors).noting(*([note] if updates else []))


def _unwrapped(tensors: list[Tensor], config: Config) -> list[Tensor]:
    """Undo PEFT's renaming. A module that it trains in full is there twice, old and new."""
    trained = f".modules_to_save.{config.get('adapter_name', 'default')}."
    names = {tensor.name for tensor in tensors}
    tensors = [
        replace(t, aside=_REPLACED)
        if ".original_module." in t.name and t.name.replace(".original_module.", trained) in names
        else t
        for t in tensors
    ]
    return renamed(tensors, [_WRAPPING.sub("", t.name).replace(trained, ".") for t in tensors])


def _find_updates(tensors: list[Tensor], config: Config) -> tuple[dict[str, Update], list[Tensor]]:
    """Return each module's update, and the tensors with a reason given to each factor."""
    modules = defaultdict[str, dict[str, Tensor]](dict)
    by_name = {tensor.name: tensor for tensor in tensors}
    for tensor in tensors:
        if not tensor.aside and (match := _PART.fullmatch(tensor.name)):
            unused = "LoRA factor of an adapter that is merged, switched off or one of several"
            by_name[tensor.name] = replace(tensor, problem=unused)
            if match[3] in (None, config.get("adapter_name", "default")):
                modules[match[1]][_SYNONYMS.get(match[2], match[2])] = tensor
    updates = {}
    for module, parts in modules.items():
        if alpha := by_name.get(f"{module}.alpha"):  # kohya's files keep it here
            parts["alpha"] = alpha
        try:
            updates[module] = _update(module, parts, config)
            by_name |= {part.name: replace(part, aside=CONSUMED) for part in parts.values()}
        except InputError as error:
            by_name |= {part.name: replace(part, problem=str(error)) for part in parts.values()}
    return updates, list(by_name.values())


def _update(module: str, parts: dict[str, Tensor], config: Config) -> Update:
    up, down, magnitude = parts.get("B"), parts.get("A"), parts.get("magnitude_vector")
    if not (up and down and len(up.shape) > 1 and len(down.shape) > 1 and up.size and down.size):
        raise InputError("LoRA factor without its partner")
    if problem := up.problem or down.problem:
        raise InputError(problem)
    rank = down.shape[0]
    if up.shape[1] != rank or up.size != up.shape[0] * rank:
        raise InputError("LoRA factors whose shapes do not multiply")
    if bool(magnitude) != bool(config.get("use_dora")) and (config or magnitude):
        raise InputError("LoRA factors whose DoRA magnitudes do not match adapter_config.json")
    if alpha := parts.get("alpha"):
        scale = float(read(alpha).sum()) / rank
    else:
        scale = scale_of(module, rank, config)
    scheme = "dora" if magnitude else "rslora" if config.get("use_rslora") else "lora"
    return Update(up, down, scale, magnitude, scheme)


def _alone(module: str, update: Update) -> Tensor:
    """With B = Q R, the r rows of s R A have the singular values of s B A."""
    role: Any = "embedding" if "lora_embedding" in update.up.name else None
    core = computed(update.up, update.shape, _core, update)
    core = replace(core, rank=min(update.up.shape[:2]), role=role, scattered=True, storage=None)
    axes = "oi" + "k" * (len(update.shape) - 2)
    return decoded(replace(core, axes=axes), f"{update.scheme} update", f"{module}.weight")


def _core(start: int, stop: int, update: Update) -> Array:
    up = read(update.up).reshape(update.up.shape[:2]).astype(np.float64)
    triangle: Any = (
        np.linalg.qr(up, mode="r") if np.isfinite(up).all() else up[: min(up.shape)] * np.nan
    )
    return np.tensordot(update.scale * triangle, read(update.down), 1)[start:stop]


def _merge(
    updates: dict[str, Update], adapter: list[Tensor], base: Listing | None, config: Config
) -> list[Tensor]:
    """Return the base's tensors with the updates merged in, then the adapter's."""
    tensors = {tensor.name: tensor for tensor in (base.tensors if base else adapter)}
    own = {tensor.name: tensor for tensor in adapter} if base else {}
    find = _finder([name for name, tensor in tensors.items() if not tensor.aside])
    replaced = []
    for tensor in list(own.values()):  # a head, say, that was trained in full
        if not (tensor.aside or _PART.fullmatch(tensor.name)):
            name = find(tensor.name) or tensor.name
            if name in tensors:
                old = tensors[name].named(f"{name} (base)")
                replaced.append(replace(old, aside=_REPLACED))
            tensors[name] = own.pop(tensor.name).named(name)

    targets = {module: tensors.get(find(f"{module}.weight") or "") for module in updates}
    merged = 0
    for module, update in updates.items():
        weight = targets[module]
        flip = _inputs_first(module, updates, targets, config)
        if weight and weight.problem:
            problem = f"LoRA factor for a layer of the base that is skipped: {weight.problem}"
        elif weight and weight.shape == (update.shape[::-1] if flip else update.shape):
            tensors[weight.name] = _merged(weight, update, flip)
            merged += 1
            continue
        else:
            problem = "LoRA factor for which the base has no weight of that name and shape"
        (own or tensors)[update.up.name] = replace(update.up, problem=problem)
    if base and not merged:
        why = next((t.problem for t in own.values() if t.problem and not t.aside), None)
        raise InputError(f"the adapter cannot be merged into {base.source}: {why}.")
    return [*tensors.values(), *replaced, *own.values()]


def _finder(names: list[str]) -> Callable[[str], str | None]:
    """Match names whole, or when one has a prefix, such as "transformer.", that the other lacks."""
    known, shortened = set(names), defaultdict(list)
    for name in names:
        shortened[name.partition(".")[2]].append(name)

    def find(name: str) -> str | None:
        shorter = name.partition(".")[2]
        found = [n for n in (name, shorter) if n in known and "." in n][:1] or shortened[name]
        return found[0] if len(found) == 1 else None

    return find


def _inputs_first(
    module: str, updates: dict[str, Update], targets: dict[str, Tensor | None], config: Config
) -> bool:
    """Whether the base keeps this weight as (in, out), as GPT-2 and every embedding do."""
    update, weight = updates[module], targets[module]
    if "lora_embedding" in update.up.name:
        return True
    if len(update.shape) > 2:
        return False
    if weight and update.shape[0] != update.shape[1]:
        return weight.shape != update.shape
    # PEFT saves one flag, for whichever layer it adapted last. GPT-2's own layers go by name.
    return bool(re.search(r"\battn\.(c_proj|q_attn)$", module) and config.get("fan_in_fan_out"))


def _merged(weight: Tensor, update: Update, flip: bool) -> Tensor:
    merged = computed(weight, weight.shape, _merged_rows, weight, update, flip)
    whole = weight.scattered or bool(flip and update.magnitude)
    scheme = " + ".join(filter(None, [weight.scheme, f"{update.scheme} merged"]))
    return decoded(replace(merged, storage=None, scattered=whole), scheme)


def _merged_rows(start: int, stop: int, weight: Tensor, update: Update, flip: bool) -> Array:
    up = update.scale * read(update.up).reshape(update.up.shape[:2]).astype(np.float64)
    down = read(update.down)
    if flip and update.magnitude:  # each output's norm runs down a whole column
        rows = read(weight) + down.T @ up.T
        return (rows * (read(update.magnitude) / np.linalg.norm(rows, axis=0)))[start:stop]  # type: ignore[no-any-return]
    rows = down.T[start:stop] @ up.T if flip else np.tensordot(up[start:stop], down, 1)
    rows += read(weight, start, stop)
    if update.magnitude:
        lengths = read(update.magnitude).reshape(-1)[start:stop]
        norms = np.linalg.norm(rows.reshape(stop - start, -1), axis=1)
        rows *= (lengths / norms).reshape(-1, *[1] * (rows.ndim - 1))
    return rows
