"""Lightning validates after each short epoch, and a scheduler watches the result."""

import lightning as L
import torch


class Net(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        return self.body(batch).square().mean()

    def validation_step(self, batch, index):
        self.log("val_loss", self.body(batch).square().mean())

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=1e-3)
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
        return [optimizer], [{"scheduler": scheduler, "monitor": "val_loss"}]


data = torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=4)
trainer = L.Trainer(max_epochs=6, logger=False, enable_checkpointing=False)
trainer.fit(Net(), data, data)
