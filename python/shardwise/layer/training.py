"""What the layer must know of the training loop: whose gradients pass, and when they go stale."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from shardwise.launch.patching import when_imported, wrap
from shardwise.layer import LayerError
from shardwise.layer.state import Layer

Original = Callable[..., Any]
_signature = functools.cache(inspect.signature)


def _fsdp2_reduce(
    layer: Layer, reduce: Original, fsdp_params: list[Any], *args: Any, **kwargs: Any
) -> Any:
    # Those that have gradients in this pass, which is what lays the buffer out.
    sharded = (param.sharded_param for param in fsdp_params)
    unit = layer.units.find(fsdp_params[0], tuple(map(id, fsdp_params)), sharded)
    given = _signature(reduce).bind(fsdp_params, *args, **kwargs).arguments
    with layer.units.reducing(
        unit,
        ("reduce_scatter", given.get("reduce_scatter_group")),
        ("all_reduce", given.get("all_reduce_group")),
    ):
        return reduce(fsdp_params, *args, **kwargs)


def _fsdp1_reduce(layer: Layer, reduce: Original, state: Any, handle: Any) -> Any:
    if state._comm_hook is not None:  # It may send anything.
        return reduce(state, handle)
    unit = layer.units.find(handle, parameters=handle.flat_param._params or [handle.flat_param])
    replicas = (
        getattr(state, "_inter_node_pg", None)
        if handle.uses_sharded_strategy
        else state.process_group
    )
    with layer.units.reducing(
        unit, ("reduce_scatter", state.process_group), ("all_reduce", replicas)
    ):
        return reduce(state, handle)


def _zero_grad(layer: Layer, zero: Original, owner: Any, *args: Any, **kwargs: Any) -> Any:
    if layer.units.held and isinstance(owner, torch.nn.Module):
        layer.discard_held(owner.parameters())
    elif layer.units.held:
        layer.discard_held(tensor for group in owner.param_groups for tensor in group["params"])
    return zero(owner, *args, **kwargs)


def _refuse_step_while_held(layer: Layer, *_: Any) -> None:
    if layer.units.held:
        raise LayerError(
            "the optimizer steps while shardwise.accumulate() still holds gradients. Run the last "
            "micro-batch's backward pass outside it, through every module that the "
            "earlier ones used"
        )


def _update_scale(layer: Layer, update: Original, scaler: Any, *args: Any, **kwargs: Any) -> Any:
    before = scaler.get_scale()
    result = update(scaler, *args, **kwargs)
    if (after := scaler.get_scale()) != before:
        layer.scale_residuals(
            after / before if after > before > 0 else 0
        )  # It falls after an overflow.
    return result


def _load(layer: Layer, load: Original, *args: Any, **kwargs: Any) -> Any:
    layer.scale_residuals(0)
    return load(*args, **kwargs)


def watch_training(layer: Layer) -> None:
    def watch(owner: Any, name: str, wrapper: Original) -> None:
        if name in vars(owner):
            wrap(owner, name, functools.partial(wrapper, layer))

    when_imported(
        "torch.distributed.fsdp._fully_shard._fsdp_param_group",
        lambda loaded: watch(loaded, "foreach_reduce", _fsdp2_reduce),
    )
    for name in ("_reduce_grad", "_reduce_grad_no_shard"):
        when_imported(
            "torch.distributed.fsdp._runtime_utils",
            functools.partial(watch, name=name, wrapper=_fsdp1_reduce),
        )
    watch(torch.nn.Module, "zero_grad", _zero_grad)
    watch(torch.optim.Optimizer, "zero_grad", _zero_grad)
    register_optimizer_step_pre_hook(functools.partial(_refuse_step_while_held, layer))
    if layer.options.mode == "lossless":
        return
    watch(torch.amp.GradScaler, "update", _update_scale)
    when_imported(
        "torch.distributed.fsdp.sharded_grad_scaler",
        lambda loaded: watch(loaded.ShardedGradScaler, "update", _update_scale),
    )
    watch(torch.nn.Module, "load_state_dict", _load)
    watch(torch.optim.Optimizer, "load_state_dict", _load)
    when_imported(
        "torch.distributed.checkpoint.state_dict_loader",
        lambda loaded: watch(loaded, "_load_state_dict", _load),
    )
