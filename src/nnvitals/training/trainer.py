"""A Monitor for the Hugging Face Trainer."""

from typing import Any

from nnvitals.errors import InputTypeError
from nnvitals.extras import require
from nnvitals.training.monitor import Monitor

_transformers = require("transformers", extra="transformers", to="monitor a Trainer")
_CONSOLES = ("PrinterCallback", "ProgressCallback", "NotebookProgressCallback")


class MonitorCallback(_transformers.TrainerCallback):  # type: ignore[misc,name-defined]
    """Add it with `trainer.add_callback(MonitorCallback(trainer))`. Options are `Monitor`'s.

    Readings go to whatever the trainer reports to, but not to the console.
    """

    monitor: Monitor | None = None  # from the start of training

    def __init__(self, trainer: Any, *, log: object = None, **options: Any) -> None:
        if not isinstance(trainer, _transformers.Trainer):
            raise InputTypeError(
                f"MonitorCallback takes the Trainer, not a {type(trainer).__name__}. "
                "Add it with trainer.add_callback(MonitorCallback(trainer))."
            )
        self._trainer, self._options = trainer, {**options, "log": [self._report, log]}

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.monitor = Monitor(self._trainer.model, **self._options)
        self.on_step_end(args, state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero and self.monitor:
            self.monitor.step(state.global_step)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # By on_train_end the loggers have closed, and the best checkpoint may have been loaded.
        if control.should_training_stop and self.monitor:
            self.monitor.finish()

    on_evaluate = on_epoch_end  # where early stopping is decided

    def _report(self, metrics: dict[str, float], step: int) -> None:
        # Trainer.log would cancel this step's own log line, and grow every checkpoint's state.
        trainer = self._trainer
        for callback in trainer.callback_handler.callbacks:
            if not any(kind.__name__ in _CONSOLES for kind in type(callback).__mro__):
                situation = trainer.args, trainer.state, trainer.control
                callback.on_log(*situation, logs=dict(metrics), model=trainer.model)
