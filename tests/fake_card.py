"""A card that holds real values in the CPU's memory, and enforces CUDA's rules on devices and on graph capture.

It goes by the name of the meta device, the only other one that every build of PyTorch has.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from zerodiff_core.runtime.hardware import Hardware

CARD = Hardware("meta", "float32", 1)
aten = torch.ops.aten
INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_


class BrokenRule(Exception):
    pass


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device="meta", **layout)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise BrokenRule("a tensor has outlived its card")

    def tolist(self):
        return self.cpu().tolist()


class _Rules(TorchDispatchMode):
    capturing = False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        reads_card = any(isinstance(each, OnCard) for each in tensors)
        to_card = torch.device(kwargs["device"]).type == "meta" if kwargs.get("device") else reads_card
        if operation.overloadpacket is aten.copy_:
            to_card = isinstance(args[0], OnCard)
        if reads_card or to_card:
            self.check(operation, args, tensors, to_card)
        elif self.capturing and torch.Tag.nondeterministic_seeded in operation.tags:
            raise BrokenRule(f"{operation} draws on the host, so each replay would repeat its numbers")
        on_host = kwargs | ({"device": torch.device("cpu")} if kwargs.get("device") else {})
        plain, named = tree_map_only(OnCard, lambda each: each.held, (args, on_host))
        result = operation(*plain, **named)
        if not to_card:
            return result
        return return_and_correct_aliasing(operation, args, kwargs, tree_map_only(torch.Tensor, OnCard, result))

    def check(self, operation, args, tensors, to_card):
        name, from_host = operation.overloadpacket, [each for each in tensors if not isinstance(each, OnCard)]
        copies = name in (aten._to_copy, aten.copy_) or name.__name__.startswith("new_") or "_like" in name.__name__
        crosses = any(each.ndim for each in from_host)
        writes_host = operation._schema.is_mutable and any(each is args[0] for each in from_host)
        host_indices = (
            name in INDEXING and isinstance(args[0], OnCard) and not any(map(torch.is_floating_point, from_host))
        )
        if (crosses or writes_host) and not (copies or host_indices):
            raise BrokenRule(f"{operation} has tensors on the card and on the host")
        masks = name in INDEXING and any(each.dtype == torch.bool for each in tensors[1:])
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if self.capturing and (crosses or not to_card or masks or (waits and name not in INDEXING)):
            raise BrokenRule(f"{operation} makes the host wait for the card, which a graph cannot record")


class _Values(TorchFunctionMode):
    """PyTorch would throw away the values of a meta tensor that is made from a list."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(args[0].device)
        if function is torch.Tensor.__getitem__ and isinstance(args[1], list):
            return args[0][torch.tensor(args[1])]
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device"):
            return function(*args, **kwargs | {"device": None}).to(kwargs["device"])
        return function(*args, **kwargs)


@contextmanager
def fake_card():
    """Within it, each step that a GPU would replay as a graph is held to the rules of capture."""
    rules = _Rules()

    def stepper(trainer, device):
        def step():
            with mock.patch.object(rules, "capturing", trainer.graphed and device == CARD.device):
                return trainer.step()

        return step

    with _Values(), rules, mock.patch("zerodiff_core.stages.training.stepper", stepper):
        yield rules
