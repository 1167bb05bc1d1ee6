"""TempBalance: a higher learning rate for the layers whose tails are lighter."""

from collections import defaultdict
from statistics import fmean
from typing import TYPE_CHECKING, Any

from nnvitals.analysis.analyze import analyze
from nnvitals.errors import InputError, InputTypeError
from nnvitals.extras import require
from nnvitals.numeric import positive_count
from nnvitals.training.allocation import check_range, scale_by_alpha, usable_alpha
from nnvitals.training.distributed import refuse_sharded
from nnvitals.training.groups import group_by_layer, layer_names, layers_by_parameter

if not TYPE_CHECKING:
    require("torch", extra="torch", to="use TempBalance")

from torch.nn import Module
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

_FACTOR, _PLAIN_RATE = "tempbalance_factor", "tempbalance_plain_lr"


class TempBalance(LRScheduler):
    """Multiplies each layer's learning rate by a factor from `low` to `high`, by its alpha.

    Make it before any other scheduler, since it gives each layer a parameter group. The factors
    apply only within `optimizer.step()`, so other schedulers go on seeing and setting the plain
    rates, in whatever order they are stepped. `get_last_lr()` gives the rates that are used.

    Args:
        every: measure the model once in this many calls of `step`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        model: Module,
        *,
        low: float = 0.5,
        high: float = 1.5,
        every: int = 1,
    ) -> None:
        # LRScheduler.__init__ would record initial rates, which belong to the other schedulers.
        if not isinstance(optimizer, Optimizer):
            raise InputTypeError(
                f"TempBalance takes an optimiser, then the model; got {type(optimizer).__name__}."
            )
        if any(group["lr"] is None for group in optimizer.param_groups):
            raise InputError("this optimiser sets its own rates. Give it an lr for TempBalance.")
        self.every = positive_count(every, "every")
        check_range(low, high)
        refuse_sharded(model)
        self.optimizer = optimizer
        self._model = model
        # Plain numbers, so that the state loads with weights_only=True.
        self.low = float(low)
        self.high = float(high)
        self.last_epoch = 0
        stepped = getattr(optimizer, "optimizer", optimizer)  # Accelerate and Lightning wrap it
        group_by_layer(stepped, model)
        stepped.register_step_pre_hook(_apply_factors)
        stepped.register_step_post_hook(_restore_rates)
        self._set_factors(self._measure())

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.last_epoch % self.every == 0:
            self._set_factors(self._measure())

    def get_last_lr(self) -> list[Any]:
        groups = self.optimizer.param_groups
        return [group.get(_PLAIN_RATE, group["lr"]) * group.get(_FACTOR, 1) for group in groups]

    def state_dict(self) -> dict[str, Any]:
        state = {key: getattr(self, key) for key in ("low", "high", "every", "last_epoch")}
        return {**state, "factors": dict(self.factors)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict.get("factors", {}).keys() != self.factors.keys():
            raise InputError("this is not the state of a TempBalance for the same layers.")
        vars(self).update(state_dict)
        self._set_factors(self.factors)

    def _set_factors(self, factors: dict[str, float]) -> None:
        self.factors = dict(factors)
        for group in self.optimizer.param_groups:
            group[_FACTOR] = factors.get(group.get("layer", ""), 1.0)

    def _measure(self) -> dict[str, float]:
        in_order, name_of = (
            list(layers_by_parameter(self._model).values()),
            layer_names(self._model),
        )
        found = defaultdict(list)
        for layer in analyze(self._model, device="cpu").layers:
            name = name_of[layer.tensor]
            if name not in (in_order[0], in_order[-1]) and (alpha := usable_alpha(layer)):
                found[name].append(alpha)
        # A frozen layer must not set the range for the others.
        trained = [
            group["layer"]
            for group in self.optimizer.param_groups
            if group.get("layer") and any(one.requires_grad for one in group["params"])
        ]
        alphas = {name: fmean(found[name]) if found[name] else None for name in trained}
        return dict.fromkeys(in_order, 1.0) | scale_by_alpha(alphas, self.low, self.high)


# Both hooks can run twice with the same effect, so a second TempBalance just replaces the first.
def _apply_factors(optimizer: Optimizer, *_: object) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group.setdefault(_PLAIN_RATE, group["lr"]) * group.get(_FACTOR, 1)


def _restore_rates(optimizer: Optimizer, *_: object) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group.pop(_PLAIN_RATE, group["lr"])
