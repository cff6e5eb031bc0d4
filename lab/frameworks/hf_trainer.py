"""usage: RESULTS_FILE. A small GPT-2 under Hugging Face's Trainer, which on CPUs uses DDP."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import transformers

from lab.meter import Meter
from lab.model import VOCABULARY, Passages


class Measure(transformers.TrainerCallback):
    def __init__(self, meter: Meter) -> None:
        self.meter = meter

    def on_log(self, *_: Any, logs: dict[str, Any], **__: Any) -> None:
        if "loss" in logs:
            self.meter.end_step(float(logs["loss"]))


def main() -> None:
    transformers.set_seed(0)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=128,
        n_embd=256,
        n_layer=2,
        n_head=4,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.GPT2LMHeadModel(config)
    passages = Passages(63, seed=0)
    meter = Meter(model.num_parameters())
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            max_steps=10,
            logging_steps=1,
            learning_rate=3e-4,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=2,
            use_cpu=True,
            ddp_backend="gloo",
            save_strategy="no",
            report_to=[],
        )
        samples = [{"input_ids": passages[i], "labels": passages[i]} for i in range(200)]
        trainer = transformers.Trainer(
            model, arguments, train_dataset=samples, callbacks=[Measure(meter)]
        )
        trainer.train()
    if trainer.is_world_process_zero():
        meter.save(Path(sys.argv[1]))


main()
