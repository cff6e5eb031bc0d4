"""Gathers in a loop, until the last rank dies, freezes, or damages what it sends or computes."""

import os
import signal
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

import shardwise
from shardwise.layer.backends import GlooRail
from shardwise.layer.node_leg import NodeLeg

fault = sys.argv[1]
shardwise.compress(stages="all", verify=fault == "wrong")
dist.init_process_group("gloo", timeout=timedelta(seconds=8))
send = GlooRail.send


def send_damaged(rail, node, message):
    message[len(message) // 2] ^= 1
    return send(rail, node, message)


for step in range(1000):
    if step == 3 and dist.get_rank() == dist.get_world_size() - 1:
        if fault == "damaged":
            GlooRail.send = send_damaged
        elif fault == "wrong":
            NodeLeg.finish = lambda leg: leg._call.outputs[0][0].add_(1)
        else:
            if fault == "frozen" and os.fork() == 0:
                os.execvp("sh", ["sh", "-c", f"sleep 14; kill -9 {os.getppid()}"])
            os.kill(os.getpid(), signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    dist.all_gather_into_tensor(torch.empty(dist.get_world_size() * 50_000), torch.randn(50_000))
print("finished")
