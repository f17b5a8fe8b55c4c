"""lightning_job.py STEPS: a small model under Lightning, whose time is spread over some of the user's functions."""

import sys

import pytorch_lightning
import torch


def augment(index: int) -> torch.Tensor:
    return torch.randn(256) * sum(i * index % 7 for i in range(1000)) / 3000


class Samples(torch.utils.data.Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return 1 << 20

    def __getitem__(self, index: int) -> torch.Tensor:
        return augment(index)


class Model(pytorch_lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(256, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 256))

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.net(batch), batch)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.01)


torch.set_num_threads(1)
quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
trainer = pytorch_lightning.Trainer(max_steps=int(sys.argv[1]), accelerator="cpu", **quiet)
trainer.fit(Model(), torch.utils.data.DataLoader(Samples(), batch_size=128, sampler=range(1 << 20)))
