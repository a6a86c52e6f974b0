"""Runs statements on fake tensors, which have shapes and no data, and counts their memory."""

from __future__ import annotations

import builtins
import io
import os
import signal
import sys
import warnings
import weakref
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from threading import get_ident
from typing import Any, Iterator

from .... import kit
from .. import compiles, paths, tensors, turns

_PATIENCE_S = 30
_WRITES = {"write", "writelines", "send", "sendall", "sendto", "put", "execute"}
_EVENTS = ("socket.", "subprocess.", "shutil.", "os.system", "os.fork", "os.exec", "os.posix_spawn")
_EVENTS += ("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate")  # type: ignore[assignment]


class Forbidden(BaseException):
    """The message says why the rehearsal ends. No `except Exception` of the script's catches it."""


class _Guard:
    """Keeps this thread from changing anything outside the process."""

    thread: int | None = None
    is_installed = False

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.thread == get_ident():
            opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if opens or event.startswith(_EVENTS):
                raise Forbidden("the step writes a file, or uses the network")

    def on_call(self, frame: object, event: str, function: Any) -> None:
        is_write = event == "c_call" and function.__name__ in _WRITES
        if is_write and not isinstance(
            getattr(function, "__self__", None), (io.StringIO, io.BytesIO)
        ):
            raise Forbidden("the step writes a file, or uses the network")


_guard = _Guard()


def _set(stack: ExitStack, owner: Any, name: str, value: Any) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _restore(held: dict[str, Any], before: dict[str, Any]) -> None:
    held.clear()
    held.update(before)


def _give_up(*_: object) -> None:
    raise Forbidden("it took too long")


def prepare() -> None:
    """Imports what PyTorch would import on the way, since that makes its cache's directory."""
    for name in ("torch._dynamo", "torch.utils.flop_counter", "torch.utils.checkpoint"):
        import_module(name)


class _Ending:
    """Ends the block at a `Forbidden`, and notes its reason."""

    def __init__(self, record: kit.Record) -> None:
        self._record = record

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, trace: object) -> bool:
        if kind is Forbidden:
            self._record["obstacle"] = str(error)
        return kind is Forbidden


@contextmanager
def harmless(record: kit.Record) -> Iterator[None]:
    import logging

    if not _guard.is_installed:
        _guard.is_installed = True
        sys.addaudithook(_guard.on_event)
    with _Ending(record), ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        _set(stack, builtins, "print", lambda *args, **kwargs: None)
        _set(stack, sys, "dont_write_bytecode", True)
        _set(stack, compiles, "is_under_way", True)  # so that the hooks see no step
        _set(stack, _guard, "thread", get_ident())
        stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, _give_up))
        stack.callback(signal.alarm, signal.alarm(_PATIENCE_S))
        yield


@contextmanager
def watched() -> Iterator[None]:
    """For the script's own code, which may hold files that are open already."""
    before = sys.getprofile()
    sys.setprofile(_guard.on_call)
    try:
        yield
    finally:
        sys.setprofile(before)


class Scale:
    """The bytes of the fake tensors that are alive on a device, and the FLOPs that made them."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._alive: dict[int, tuple[weakref.ref[Any], int, Any]] = {}
        self._dead: list[weakref.ref[Any]] = []
        self._keys: dict[int, int] = {}
        self._makers: Counter[Any] = Counter()
        self._level = self.peak = self.flops = self.allocated = 0
        self.modules: list[Any] = []
        self.at_peak: Counter[Any] = Counter()
        """By the path of the innermost module, and the user's line."""

    @property
    def level(self) -> int:
        while self._dead:
            _, size, maker = self._alive.pop(self._keys.pop(id(self._dead.pop())))
            self._level -= size
            self._makers[maker] -= size
        return self._level

    def enter(self, module: Any, inputs: object) -> None:
        self.modules.append(module)

    def leave(self, *call: object) -> None:
        self.modules.pop()

    def note(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        formula = sys.modules["torch.utils.flop_counter"].flop_registry.get(
            function._overloadpacket
        )
        self.flops += formula(*args, **kwargs, out_val=result) if formula else 0
        self._level = self.level
        is_new = not any(one.alias_info for one in function._schema.returns)
        for tensor in tensors.inside(result, most=1 << 20) if is_new else ():
            if tensor.device == self._device and not tensor.is_sparse:
                self._add(tensor.untyped_storage())
        if self._level > self.peak:
            self.peak, self.at_peak = self._level, self._makers.copy()

    def _add(self, storage: Any) -> None:
        if id(storage) not in self._alive:
            reference = weakref.ref(storage, self._dead.append)
            maker = (
                next(filter(None, map(paths.path_of, self.modules[::-1])), ""),
                kit.frames.where(),
            )
            self._alive[id(storage)] = reference, storage.nbytes(), maker
            self._keys[id(reference)] = id(storage)
            self._level += storage.nbytes()
            self.allocated += storage.nbytes()
            self._makers[maker] += storage.nbytes()


def _counting(scale: Scale) -> Any:
    torch = sys.modules["torch"]

    class Counting(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc, name-defined]
        def __torch_dispatch__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            before = sys.getprofile()
            sys.setprofile(None)
            try:
                is_read = function is torch.ops.aten._local_scalar_dense.default  # `loss.item()`
                if is_read and getattr(args[0], "constant", None) is None:
                    return 1.0 if args[0].is_floating_point() else args[0].dtype != torch.bool
                result = function(*args, **(kwargs or {}))
                if hasattr(function, "_schema"):
                    scale.note(function, args, kwargs or {}, result)
                return result
            finally:
                sys.setprofile(before)

    return Counting()


@contextmanager
def fake_world(scale: Scale) -> Iterator[Any]:
    """Gives the models and optimizers fake parameters, with no gradients and no state."""
    mode = sys.modules["torch._subclasses.fake_tensor"].FakeTensorMode(allow_non_fake_inputs=True)
    hooks = sys.modules["torch.nn.modules.module"]
    fakes: dict[int, Any] = {}

    def fake(tensor: Any) -> Any:
        if tensor is not None and id(tensor) not in fakes:
            made = mode.from_tensor(tensor.detach(), static_shapes=True)
            fakes[id(tensor)] = made.requires_grad_(tensor.requires_grad)
        return fakes.get(id(tensor))

    with ExitStack() as stack:
        for module, _ in paths.modules():
            stack.callback(_restore, vars(module), dict(vars(module)))
            own = {k: v for k, v in vars(module).items() if type(v) in (list, dict) and k[0] != "_"}
            vars(module).update({name: value.copy() for name, value in own.items()})
            for held in (module._parameters, module._buffers):
                stack.callback(_restore, held, dict(held))
                held.update({name: fake(one) for name, one in held.items()})
            if type(module).__name__ == "DistributedDataParallel":  # the other ranks are gone
                vars(module)["forward"] = module.module
        for optimizer in list(turns.optimizers):
            groups = [
                {**one, "params": list(map(fake, one["params"]))} for one in optimizer.param_groups
            ]
            for group in groups:  # the default depends on the parameters' type
                if group.get("foreach", False) is None and not group.get("fused"):
                    group["foreach"] = any(one.is_cuda for one in group["params"])
            _set(stack, optimizer, "param_groups", groups)
            _set(stack, optimizer, "state", defaultdict(dict))
        stack.enter_context(hooks.register_module_forward_pre_hook(scale.enter))
        stack.enter_context(hooks.register_module_forward_hook(scale.leave, always_call=True))
        stack.enter_context(mode)
        stack.enter_context(_counting(scale))
        yield lambda tensor: mode.from_tensor(tensor.detach(), static_shapes=True)
