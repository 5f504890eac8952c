"""Trains a diffusion policy with a Lightning Trainer and a DataLoader of one's own.

python examples/own_trainer.py DATASET OUT [STEPS]
"""

import sys

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch.utils.data import DataLoader

import drivepolicy as dp
from drivepolicy.models.bev import BevEncoder
from drivepolicy.models.diffusion import DiffusionHead


def main(dataset: str, out: str, steps: int = 1000) -> None:
    encoder = BevEncoder("plainnet", stride=8, width=64, channels=24)
    head = DiffusionHead(width=64, heads=4, feed_forward=128, layers=2, plans=4)
    module = dp.PolicyModule(encoder, head, image_size=(48, 96), learning_rate=0.008, muon=True)
    data = dp.DrivingData(dataset, mirrored=0.5)
    module.prepare(data)

    best = ModelCheckpoint(monitor="val/l2")
    trainer = Trainer(max_steps=steps, logger=CSVLogger(out), callbacks=[best], devices=1)
    loader = DataLoader(data.train_set, batch_size=16, shuffle=True, drop_last=True)
    trainer.fit(module, loader, data.val_dataloader())

    planner = dp.PolicyModule.load_from_checkpoint(best.best_model_path).planner()
    print(dp.evaluate(planner, dataset).l2)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
