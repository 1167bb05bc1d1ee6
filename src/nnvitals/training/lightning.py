"""A Monitor for Lightning."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from nnvitals.extras import require
from nnvitals.training.monitor import Monitor

# Lightning goes by two names, and each one's Trainer takes only its own kind of callback.
_PACKAGES = [
    import_module(name)
    for name in ("lightning.pytorch", "pytorch_lightning")
    if find_spec(name.partition(".")[0])
] or [require("lightning", extra="lightning", to="monitor a Lightning run")]


class MonitorCallback(*(package.Callback for package in _PACKAGES)):  # type: ignore[misc]
    """Pass it in the Trainer's `callbacks`. Options are `Monitor`'s.

    Readings go to each of the trainer's loggers.
    """

    monitor: Monitor  # from the start of training

    def __init__(self, *, log: object = None, **options: Any) -> None:
        self._log, self._options = log, options

    def on_train_start(self, trainer: Any, module: Any) -> None:
        log = [*(logger.log_metrics for logger in trainer.loggers), self._log]
        self.monitor = Monitor(module, log=log, **self._options)
        self.on_train_batch_end(trainer)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if trainer.is_global_zero:
            self.monitor.step(trainer.global_step)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self.monitor.finish()
