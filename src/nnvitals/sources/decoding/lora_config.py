"""What PEFT's adapter_config.json says of an update's scale."""

import math
import re

from nnvitals.errors import InputError
from nnvitals.sources.tensor import Config

# Initialisations that leave the base as it was. Others move part of it into the adapter.
_PLAIN_STARTS = (True, False, None, "gaussian", "eva", "orthogonal")
# Options that change what the factors mean. PEFT names each new variant in one of these ways.
_VARIANT = re.compile(r"use_\w+|\w+_config|target_parameters|layer_replication|trainable_token\w+")
_HARMLESS = ("use_rslora", "use_dora", "eva_config", "megatron_config")


def check_variant(config: Config, source: str) -> None:
    if variant := _variant(config):
        raise InputError(
            f"{source} is an adapter with {variant}, which is not plain LoRA, rsLoRA or DoRA. "
            "Merge it with PEFT's merge_and_unload(), and analyse the result."
        )


def _variant(config: Config) -> str | None:
    if config.get("peft_type", "LORA") != "LORA":
        return f"peft_type {config['peft_type']}"
    if config.get("init_lora_weights") not in _PLAIN_STARTS:
        return f"init_lora_weights {config['init_lora_weights']}"
    unknown = (key for key in config if _VARIANT.fullmatch(key) and key not in _HARMLESS)
    return next((key for key in unknown if config[key]), None)


def scale_of(module: str, rank: int, config: Config) -> float:
    """Return alpha / r, or alpha / sqrt(r) for rsLoRA. The rank is that of the stored factors."""
    if variant := _variant(config):
        raise InputError(f"factor of a LoRA variant that is not decoded ({variant})")
    patterns = config.get("alpha_pattern") or {}
    try:
        # A pattern must match the end of the name, from a dot on; the first that does wins.
        matching = (a for key, a in patterns.items() if re.fullmatch(rf"(.*\.)?({key})", module))
        alpha = float(next(matching, config["lora_alpha"]))
    except (re.error, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            "LoRA factor of unknown scale: its lora_alpha should be in an adapter_config.json "
            "beside it"
        ) from error
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
