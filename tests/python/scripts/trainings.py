"""Trains each layout with stock collectives, then with the layer, and prints both runs' losses."""

import json
import shlex
import sys

import torch
import torch.distributed as dist

import shardwise
from lab.meter import bytes_sent
from lab.train import Training, parse_options

mode, folder, *layouts = sys.argv[1:]
dist.init_process_group("gloo")


def train(flags):
    options = parse_options(shlex.split(f"--width 128 --layers 2 --tokens 32 {flags}"))
    training = Training(options, torch.device("cpu"))
    batches = training.batches(0)
    losses = [training.step(step, batches) for step in range(2)]
    if "--reshard-in-node" in flags:
        training.checkpoint(folder, 2)
        training.step(2, training.batches(9))
        training.checkpoint(folder, None)
    before = bytes_sent()
    losses += [training.step(step, batches) for step in range(2, 5)]
    sent = (bytes_sent() - before) / 3 / training.parameters
    return {"losses": losses, "bytes": sent, "agree": training.replicas_agree()}


stock = [train(flags) for flags in layouts]
shardwise.compress(mode, stages="all")
ours = [train(flags) for flags in layouts]
again = train(layouts[0])
if dist.get_rank() == 0:
    print(json.dumps({"stock": stock, "ours": ours, "again": again}))
dist.barrier()
dist.destroy_process_group()
