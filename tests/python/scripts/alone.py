"""One process, two optimizers, and two micro-batches in each of STEPS steps."""

import contextlib
import sys

import torch

steps, profiles_from = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else None
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1).requires_grad_(False))
optimizers = [torch.optim.SGD([parameter], lr=0.1) for parameter in model[0].parameters()]
with contextlib.ExitStack() as stack:
    stack.enter_context(torch.autograd.profiler.emit_nvtx(enabled=False))
    for step in range(1, steps + 1):
        if step == profiles_from:
            own = stack.enter_context(torch.profiler.profile())
        for _ in range(2):
            model(torch.ones(8)).backward()
        for optimizer in optimizers:
            optimizer.step()
if profiles_from:
    print(
        sum(event.name == "aten::linear" for event in own.events()) // 4, "steps in its own profile"
    )
print("trained")
