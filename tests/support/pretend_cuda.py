"""Tensors that say that they are on a GPU, follow CUDA's autocast rules, and compute on the CPU.

It catches mixed devices, `.numpy()`, a CPU's generator, and copies that block.
It knows nothing of streams, kernels or speed. `install` needs a CUDA build of torch, and a process of its own.
"""

import threading
from functools import cache
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

aten = torch.ops.aten
_CPU = torch.device("cpu")
_BYTES = 1 << 34
_INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
_READING_VALUES = {aten._local_scalar_dense.default, aten.equal.default, aten.nonzero.default, aten.bincount.default}
_PRODUCTS = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default}
_state = SimpleNamespace(may_wait=True)


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner, device):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        self = cls._make_wrapper_subclass(cls, inner.shape, device=device, **layout)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, _types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})

    @torch.no_grad()
    def backward(self):
        """Autograd's engine wants real streams, so the graph is walked here, latest node first."""
        waiting = {self.grad_fn: {self.output_nr: torch.ones_like(self)}}
        while waiting:
            node = max(waiting, key=lambda node: -1 if hasattr(node, "variable") else node._sequence_nr())
            incoming = waiting.pop(node)
            if hasattr(node, "variable"):
                node.variable.grad = incoming[0].contiguous().clone()
                continue
            outgoing = node(*(incoming.get(slot) for slot in range(len(node._input_metadata))))
            outgoing = outgoing if isinstance(outgoing, tuple) else (outgoing,)
            for (child, slot), gradient in zip(node.next_functions, outgoing, strict=False):
                if child is not None and gradient is not None:
                    expected, found = child._input_metadata[slot], waiting.setdefault(child, {})
                    gradient = gradient.sum_to_size(expected.shape).to(expected.dtype)
                    found[slot] = found[slot] + gradient if slot in found else gradient

    def tolist(self):
        return self.detach().cpu().tolist()

    def __repr__(self):
        return f"OnGpu({self.inner!r})"

    def __reduce_ex__(self, protocol):
        return self.inner.detach().__reduce_ex__(protocol)

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, value):
        torch._C.TensorBase.data.__set__(self, value)
        self.inner = value.inner


class _Mode(TorchDispatchMode):
    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})


def _run(operator, args, kwargs):
    tensors = _tensors_in((*args, *kwargs.values()))
    gpus = [tensor.device for tensor in tensors if isinstance(tensor, OnGpu)]
    target = args[1] if operator is aten.to.device else kwargs.get("device") or (*gpus, _CPU)[0]
    if not gpus and target.type != "cuda":
        return operator(*args, **kwargs)
    if _is_composite(operator):  # in inference mode
        with _Mode():
            return operator.decompose(*args, **kwargs)
    if operator is aten.copy_.default:
        target = args[0].device
    _check(operator, args, kwargs, tensors, target)
    target = torch.device("cuda", 0) if target == torch.device("cuda") else target

    result = _call(operator, _mapped(_on_cpu, args), {name: _on_cpu(value) for name, value in kwargs.items()})
    if torch.Tag.inplace_view in operator.tags:
        return return_and_correct_aliasing(operator, args, kwargs, OnGpu(result, target))
    if operator._schema.is_mutable:
        return kwargs.get("out", args[0]) if operator._schema.returns else None
    if target.type != "cuda":
        return result
    with torch.inference_mode(args[0].is_inference() if operator.is_view else torch.is_inference_mode_enabled()):
        return _mapped(lambda leaf: OnGpu(leaf, target) if isinstance(leaf, torch.Tensor) else leaf, result)


# torch's pytree functions do the same, but take most of a step's time.
def _mapped(function, value):
    return (
        type(value)([_mapped(function, item) for item in value]) if isinstance(value, list | tuple) else function(value)
    )


def _tensors_in(values):
    flat = (item for value in values for item in (value if isinstance(value, list | tuple) else (value,)))
    return [item for item in flat if isinstance(item, torch.Tensor)]


@cache
def _is_composite(operator):
    return operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)


def _on_cpu(value):
    if isinstance(value, OnGpu):
        return value.inner
    return _CPU if isinstance(value, torch.device) else value


def _check(operator, args, kwargs, tensors, target):
    if operator in (aten._to_copy.default, aten.copy_.default):
        source = args[operator is aten.copy_.default]
        waits = source.device.type != target.type and not (kwargs.get("non_blocking") or args[2:] == (True,))
    else:
        indices = args[1] if operator in _INDEXING and isinstance(args[0], OnGpu) else []
        operands = [tensor for tensor in tensors if not any(tensor is index for index in indices)]
        devices = {tensor.device for tensor in operands if tensor.dim() or isinstance(tensor, OnGpu)}
        if len(devices) > 1:
            raise RuntimeError(f"{operator}: tensors on {devices}")
        indexes_from_cpu = any(index is not None and index.is_cpu for index in indices)
        waits = operator in _READING_VALUES or indexes_from_cpu
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operator}: a CPU's generator")
    if waits and not _state.may_wait:
        raise RuntimeError(f"{operator} waits for the GPU")
    if operator is aten.empty.memory_format and torch.Size(args[0]).numel() > _BYTES:
        raise torch.OutOfMemoryError("CUDA out of memory.")


def _call(operator, args, kwargs):
    if operator in (aten._softmax.default, aten._log_softmax.default) and args[2]:  # half_to_float is CUDA's alone
        args = args[0].float(), args[1], False
    if operator is aten.native_dropout_backward.default:
        args = args[0], args[1].to(args[0].dtype), args[2]
    if operator in _PRODUCTS and args[0].dtype in (torch.bfloat16, torch.float16):
        # A GPU sums these in float32 too, and a CPU without such instructions would take twenty times as long.
        assert {arg.dtype for arg in args if isinstance(arg, torch.Tensor)} == {args[0].dtype}, "mixed precisions"
        return operator(*(arg.float() for arg in args), **kwargs).to(args[0].dtype)
    return operator(*args, **kwargs)


def _attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, **_):
    return aten._scaled_dot_product_attention_math(query, key, value, attn_mask, dropout_p, is_causal, scale=scale)[0]


def _lstm(self, steps):
    """The last hidden states of one layer, batch first. cuDNN's has no twin on a CPU."""
    assert not (steps.is_cuda and torch.is_autocast_enabled("cuda")), "cuDNN would compute in float16"
    ends = []
    for backwards, names in enumerate(self._all_weights):
        from_input, from_hidden, input_bias, hidden_bias = (getattr(self, name) for name in names)
        hidden = cell = steps.new_zeros(len(steps), self.hidden_size)
        for step in F.linear(steps, from_input, input_bias).unbind(1)[:: -1 if backwards else 1]:
            let_in, keep, news, let_out = (step + F.linear(hidden, from_hidden, hidden_bias)).chunk(4, 1)
            cell = keep.sigmoid() * cell + let_in.sigmoid() * news.tanh()
            hidden = let_out.sigmoid() * cell.tanh()
        ends.append(hidden)
    return None, (torch.stack(ends), None)


def _enter():
    torch._C._set_only_lift_cpu_tensors(True)
    _Mode().__enter__()


def install(count):
    torch._C._ensureCUDADeviceGuardSet()
    answers = {
        "is_available": True,
        "device_count": count,
        "get_device_capability": (8, 0),
        "is_bf16_supported": True,
        "mem_get_info": (_BYTES, _BYTES),
        "is_current_stream_capturing": False,
    } | dict.fromkeys(["_lazy_init", "manual_seed_all"])
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.set_sync_debug_mode = lambda mode: setattr(_state, "may_wait", mode != "error")
    torch.Tensor.pin_memory = lambda self: self
    F.scaled_dot_product_attention = _attention
    torch.backends.cudnn.enabled = False
    torch.nn.LSTM.forward = _lstm
    no_flat_weights = {"_flat_weights": [], "_flat_weight_refs": [], "_flat_weights_names": []}
    torch.nn.LSTM._init_flat_weights = lambda self: vars(self).update(no_flat_weights)
    torch.__future__.set_swap_module_params_on_conversion(True)
    run_thread = threading.Thread.run
    threading.Thread.run = lambda self: (_enter(), run_thread(self))
    _enter()
