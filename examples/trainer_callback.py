"""Logs blind accuracy while TRL fine-tunes a model: python examples/trainer_callback.py MODEL STEPS"""

import sys

from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from statetrack.dataset_scripts import TraceSettings, generate_trace
from statetrack.train import BlindAccuracyCallback

settings = TraceSettings(variables=3, length=8, spacing=2)
rows = Dataset.from_dict({"text": [generate_trace(settings, index=index).text for index in range(1000)]})
config = SFTConfig("runs/sft", max_steps=int(sys.argv[2]), bf16=False)
trainer = SFTTrainer(sys.argv[1], config, train_dataset=rows)
trainer.add_callback(BlindAccuracyCallback(trainer, lengths=[2, 8, 32], task=settings))
trainer.train()
