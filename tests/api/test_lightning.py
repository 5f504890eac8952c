"""The module and the data module under a Trainer of one's own."""

import pytest
import torch
from numpy.testing import assert_allclose
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch.testing import assert_close
from torch.utils.data import DataLoader, Subset

import drivepolicy as dp

from networks import observations, small_encoder, small_head

pytestmark = pytest.mark.filterwarnings("ignore")


def small_module(**settings):
    return dp.PolicyModule(small_encoder(), small_head("act"), image_size=(32, 64), **settings)


def trainer(**settings):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(**{**quiet, "max_steps": 3, "num_sanity_val_steps": 0, **settings})


@pytest.mark.parametrize("ema", [False, True])
def test_own_logger_and_checkpoints_and_loading_one(ema, generated, tmp_path):
    module, data = (
        small_module(ema=ema, learning_rate=0.01),
        dp.DrivingData(str(generated), batch_size=4),
    )
    best, logger = ModelCheckpoint(tmp_path, monitor="val/l2"), CSVLogger(tmp_path)
    trainer(logger=logger, callbacks=[best], enable_checkpointing=True).fit(module, data)
    assert "learning_rate: 0.01" in next(tmp_path.rglob("hparams.yaml")).read_text()

    loaded = dp.PolicyModule.load_from_checkpoint(best.best_model_path)
    assert_close(loaded.state_dict(), module.state_dict())
    assert loaded.hparams.learning_rate == 0.01
    [seen] = observations(module.policy.needs, 1)
    wanted = module.planner().plan(seen).poses
    assert_allclose(loaded.planner().plan(seen).poses, wanted)
    assert_allclose(dp.load_planner(best.best_model_path).plan(seen).poses, wanted)

    [figures] = trainer().validate(loaded, dp.DrivingData(generated), verbose=False)
    assert figures["val/l2"] == pytest.approx(best.best_model_score.item(), rel=1e-4)


def test_a_trained_module_keeps_its_ranges_when_it_trains_on(generated, tmp_path):
    module, first = small_module(ema=True), trainer()
    first.fit(module, dp.DrivingData(generated, batch_size=4, train_split="val", val_split=None))
    first.save_checkpoint(tmp_path / "a.ckpt")
    loaded = dp.PolicyModule.load_from_checkpoint(tmp_path / "a.ckpt", learning_rate=1e-12)
    trainer().fit(loaded, dp.DrivingData(generated, batch_size=4, val_split=None))
    assert_close(loaded.deployed.codec.state_dict(), module.policy.codec.state_dict())
    assert_close(list(loaded.policy.parameters()), list(module.policy.parameters()))
    assert len(loaded.deployed.trained_on.scenes) == 9


def test_a_loader_of_ones_own(generated):
    module, data = small_module(), dp.DrivingData(generated, val_split=None)
    with pytest.raises(dp.InputError, match=r"module.prepare\(data\)"):
        data.train_dataloader()
    speeds = []
    data.augmentations.append(dp.Augmentation("spy", 1.0, lambda x, _: speeds.append(x.speed) or x))
    module.prepare(data)
    trainer().fit(module, DataLoader(Subset(data.train_set, range(12)), 4, shuffle=True))
    assert len(speeds) == 12
    assert module.policy.codec.middle[-1, 0] > 10  # metres in 4 s, where an unfitted one has 0


def test_a_checkpoint_of_the_first_release_loads(pytestconfig):
    path = pytestconfig.rootpath / "tests/format_1/act.ckpt"
    stored = torch.load(path)["state_dict"]
    assert_close(dp.PolicyModule.load_from_checkpoint(path).state_dict(), stored)


def test_one_data_module_serves_a_whole_sweep(generated):
    data = dp.DrivingData(generated, batch_size=8, train_split="val", val_split=None)
    runs = [trainer(max_steps=-1, max_epochs=1) for _ in range(2)]
    for run in runs:
        run.fit(small_module(), data)
    assert runs[0].global_step == runs[1].global_step > 0
