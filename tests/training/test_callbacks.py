"""Real Trainer and Lightning runs, with their TensorBoard files read back."""

import importlib

import pandas as pd
import pytest
import torch
import transformers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.tensorboard import SummaryWriter

import nnvitals as nv
from nnvitals.training import lightning, trainer
from nnvitals.training.tempbalance import TempBalance


def scalars(folder, tag):
    [file] = folder.rglob("events.out.tfevents.*")
    return {event.step: event.value for event in EventAccumulator(str(file)).Reload().Scalars(tag)}


def alphas(history, name):
    [course] = [layer for layer in history.layers if layer.name == name]
    return pytest.approx({reading.step: reading.alpha for reading in course.readings})


def test_a_summary_writer(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        watcher = nv.Monitor({"fc": torch.randn(30, 30)}, log=writer, every=2, budget=None)
        for _ in range(4):
            watcher.step()
        assert scalars(tmp_path, "nnvitals/alpha/fc") == alphas(watcher.history, "fc")
    assert watcher.history.steps == (2, 4)


def run_trainer(folder, watched):
    transformers.set_seed(0)
    config = transformers.GPT2Config(vocab_size=50, n_positions=16, n_embd=32, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (32, 16))]
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=5,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        logging_steps=2,
        save_steps=2,
        report_to="tensorboard",
        disable_tqdm=True,
        use_cpu=True,
    )
    run = transformers.Trainer(model, arguments, train_dataset=data)
    if watched:
        options = {"every": 2, "budget": None, "history": folder / "h.jsonl"}
        run.add_callback(trainer.MonitorCallback(run, **options))
    run.train()
    return model


def test_the_hugging_face_trainer(tmp_path, capsys):
    plain, watched = (run_trainer(tmp_path / str(watch), watch) for watch in (False, True))
    torch.testing.assert_close(plain.state_dict(), watched.state_dict(), rtol=0, atol=0)
    folder, name = tmp_path / "True", "transformer.h.0.mlp.c_fc"
    history = nv.load(folder / "h.jsonl")
    assert history.steps == (0, 2, 4, 5)
    assert scalars(folder, "train/loss") == scalars(tmp_path / "False", "train/loss")
    assert scalars(folder, f"train/nnvitals/alpha/{name}") == alphas(history, name)
    assert "nnvitals/" not in capsys.readouterr().out
    saved = nv.track(folder)
    assert saved.steps == (2, 4, 5)
    assert saved.layers[0].readings == history.layers[0].readings[1:]


def test_tempbalance_and_early_stopping_in_the_trainer(tmp_path):
    config = transformers.GPT2Config(vocab_size=50, n_positions=16, n_embd=64, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    optimizer = torch.optim.AdamW(model.parameters())
    balance = TempBalance(optimizer, model, every=2)
    both = [balance, transformers.get_linear_schedule_with_warmup(optimizer, 1, 9)]
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (8, 16))]
    arguments = transformers.TrainingArguments(
        tmp_path,
        num_train_epochs=9,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        use_cpu=True,
    )
    run = transformers.Trainer(
        model,
        arguments,
        train_dataset=data,
        eval_dataset=data,
        optimizers=(optimizer, torch.optim.lr_scheduler.ChainedScheduler(both)),
        callbacks=[transformers.EarlyStoppingCallback(2, early_stopping_threshold=99)],
    )
    run.add_callback(callback := trainer.MonitorCallback(run, every=100, budget=None))
    run.train()
    assert callback.monitor.history.steps == (0, 3)
    assert balance.last_epoch == 3
    assert {0.5, 1.5} < set(balance.factors.values())


def test_the_trainer_callback_wants_the_trainer():
    with pytest.raises(nv.InputTypeError, match="add_callback"):
        trainer.MonitorCallback(nn.Linear(2, 2))


def run_lightning(package, folder, callbacks):
    class Model(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(24, 32), nn.Dropout(), nn.Linear(32, 24))

        def training_step(self, batch):
            return self.net(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    torch.manual_seed(0)
    model, data = Model(), torch.utils.data.DataLoader(torch.randn(40, 24), 4, shuffle=True)
    package.Trainer(
        accelerator="cpu",
        max_steps=5,
        accumulate_grad_batches=2,
        callbacks=callbacks,
        logger=[
            package.loggers.TensorBoardLogger(folder),
            package.loggers.CSVLogger(folder, "csv"),
        ],
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, data)
    return model


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", ["lightning.pytorch", "pytorch_lightning"])
def test_lightning(name, tmp_path):
    package, callback = (
        importlib.import_module(name),
        lightning.MonitorCallback(every=2, budget=None),
    )
    plain = run_lightning(package, tmp_path / "plain", [])
    watched = run_lightning(package, folder := tmp_path / "watched", [callback])
    torch.testing.assert_close(plain.state_dict(), watched.state_dict(), rtol=0, atol=0)
    history = callback.monitor.history
    assert history.steps == (0, 2, 4, 5)
    assert scalars(folder, "nnvitals/alpha/net.0") == alphas(history, "net.0")
    table = pd.read_csv(next(folder.rglob("metrics.csv")), index_col="step")
    assert table["nnvitals/alpha/net.0"].to_dict() == alphas(history, "net.0")
