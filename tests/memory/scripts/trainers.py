"""The first step of Lightning or of Transformers' `Trainer` doesn't fit."""

import sys
import tempfile

import torch
from limited import Net, limit
from torch.nn import functional

examples = [{"x": torch.randn(80, 8), "labels": torch.tensor(1)} for _ in range(128)]
if sys.argv[1] == "lightning":
    import lightning

    class Learner(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net(8)

        def training_step(self, batch):
            loss = functional.cross_entropy(self.net(batch["x"]), batch["labels"])
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

        def on_train_start(self):
            limit(400)

    trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False)
    trainer.fit(Learner(), torch.utils.data.DataLoader(examples, batch_size=64))
else:
    import transformers

    class Model(Net):
        def forward(self, x, labels):
            return {"loss": functional.cross_entropy(super().forward(x), labels)}

    class Limit(transformers.TrainerCallback):
        def on_train_begin(self, *args, **kwargs):
            limit(400)

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder, per_device_train_batch_size=64, num_train_epochs=1, save_strategy="no"
        )
        transformers.Trainer(
            Model(8), arguments, train_dataset=examples, callbacks=[Limit()]
        ).train()
