"""In a forked worker: two models with an optimizer each, and the whole step compiled."""

import multiprocessing

import torch


def train():
    models = [torch.nn.Linear(8, 1), torch.nn.Linear(8, 100)]
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.1) for model in models]

    @torch.compile(backend="eager")
    def step():
        for model, optimizer in zip(models, optimizers, strict=True):
            model(torch.ones(8)).sum().backward()
            optimizer.step()

    for _ in range(12):
        step()


worker = multiprocessing.get_context("fork").Process(target=train)
worker.start()
worker.join()
