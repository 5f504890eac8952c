"""The progress of `fit`."""

from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import TQDMProgressBar


class RunProgressBar(TQDMProgressBar):
    """One bar for all steps of the run, which is drawn once a second, into a log file too.

    Lightning's own begins again with each epoch or round, and loses its total when a run resumes.
    """

    def __init__(self) -> None:
        super().__init__(refresh_rate=10)  # batches of validation

    def on_train_start(self, *_: Any) -> None:
        bar = self.train_progress_bar = self.init_train_tqdm()
        bar.total = self.trainer.estimated_stepping_batches
        bar.n = bar.last_print_n = bar.initial = self.trainer.global_step
        bar.mininterval = 1.0
        bar.refresh()

    def on_train_epoch_start(self, *_: Any) -> None:
        """The bar goes on."""

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        bar = self.train_progress_bar
        if bar.update(trainer.global_step - bar.n):  # only then, since metrics wait for a GPU
            bar.set_postfix(self.get_metrics(trainer, pl_module))
