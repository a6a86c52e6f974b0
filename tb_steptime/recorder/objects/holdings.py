"""What a dataset holds, which decides whether other processes or threads can read it.

This follows the objects' attributes, and the globals that their code names. It runs none of the
user's code and changes nothing. It reports the names of attributes and variables, never a value.
"""

from __future__ import annotations

import dis
import functools
import re
import sys
import types
import zlib
from collections import deque
from itertools import islice
from typing import Any, Iterable, Iterator

from ..kit import frames, guarded

_MOST_OBJECTS = 3000
_MOST_OF_A_TYPE = 24  # in one container
_MOST_ITEMS = 5000
_MOST_BYTES = 1 << 20

_SCALARS = {type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis)}
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_NATIVE = (types.WrapperDescriptorType, types.MethodDescriptorType)
_ENTRIES = ("__getitem__", "__getitems__", "__len__", "__iter__", "__call__", "forward")
_BUILDERS = ("__init__", "__post_init__", "__setstate__")
_NOTICES = ("message_logged", "deprecation_warnings")  # libraries note that they have warned
# By a class's module and name, or those of one of its bases. The first match counts.
_KINDS = {
    "generator": r"_random\.Random|numpy\.random\..*|torch(\._C)?\.Generator",
    "handle": r"_io\..*|_?socket\..*|sqlite3\..*|mmap\..*|h5py\..*|_thread\..*",
    "array": r"numpy\.ndarray",
    "tensor": r"torch\.Tensor",
    "place": r"torch\.device",
    "data": r"builtins\.(int|float|str|bytes|bytearray|slice|ImagingCore)"
    r"|numpy\.(generic|dtype|ufunc|_ArrayFunctionDispatcher)"
    r"|(pathlib|enum|datetime|decimal|re|array|logging)\..*"
    r"|pandas\.(.*\.)?(DataFrame|Series|Index)|(tokenizers|sentencepiece)\..*"
    r"|pyarrow\.lib\.(Table|RecordBatch|(Chunked)?Array|Schema|Field|DataType)"
    r"|torch\.(dtype|layout|memory_format)|torch\._C\._VariableFunctionsClass",
}
# Their datasets and transforms are made for workers, so only what they hold is looked at.
_TRUSTED = re.compile(
    r"torch(vision|audio|text|data)?|numpy|scipy|sklearn|PIL|transformers|datasets|accelerate"
    r"|(pytorch_)?lightning|(tf_)?keras(_preprocessing)?|tensorflow"
)
_DRAWS = re.compile(r"(?i)rand|shuffle|choice|uniform|normal_?$|bernoulli|multinomial|dropout")


def attributes(thing: object) -> dict[str, Any]:
    """An object's attributes, read without calling a property or `__getattr__`."""
    found: dict[str, Any] = {}
    for each in type(thing).__mro__[:-1]:
        members = vars(each)
        for name in list(members) if "__slots__" in members else ["__dict__"]:
            slot = members.get(name)
            if type(slot) in (types.MemberDescriptorType, types.GetSetDescriptorType):
                with guarded(AttributeError):  # an empty slot
                    value = slot.__get__(thing)  # type: ignore[union-attr]
                    if name != "__weakref__":
                        found.update(value if name == "__dict__" else {name: value})
    return found


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        yield from _codes(inner) if isinstance(inner, types.CodeType) else ()


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> frozenset[str]:
    return frozenset(name for each in _codes(code) for name in each.co_names)


@functools.lru_cache(maxsize=1024)
def _operands(code: types.CodeType, *operations: str) -> frozenset[str]:
    steps = (step for each in _codes(code) for step in dis.get_instructions(each))
    return frozenset(step.argval for step in steps if step.opname in operations)


@functools.lru_cache(maxsize=1024)
def _kind(kind: type) -> str:
    names = [f"{each.__module__}.{each.__name__}" for each in kind.__mro__]
    for found, pattern in _KINDS.items():
        if any(re.fullmatch(pattern, name) for name in names):
            return found
    if issubclass(kind, _CONTAINERS):
        return "container"
    members = (value for each in kind.__mro__[:-1] for value in vars(each).values())
    is_native = any(isinstance(value, _NATIVE) for value in members)
    return "opaque" if is_native and kind is not types.SimpleNamespace else "object"


def _is_seeded_for_workers(generator: object) -> bool:
    """Whether it is the global generator of Python, NumPy or PyTorch."""
    homes = (("random", "_inst"), ("numpy.random.mtrand", "_rand"), ("torch", "default_generator"))
    return any(generator is getattr(sys.modules.get(module), name, None) for module, name in homes)


class Holdings:
    """One look at some objects."""

    def __init__(self, **roots: object) -> None:
        self.facts: dict[str, object] = {}
        """For each kind of thing that was found, the name of the first place that holds one."""
        self.state: dict[tuple[str, int], object] = {}
        """Differs from one look to the next if something has changed."""
        self._seen: dict[int, object] = {}
        self._globals: set[str] = set()
        self._packages: set[str] = set()
        # The last field says whether pickling the roots would pickle this too.
        self._queue = deque((value, name, True) for name, value in roots.items())
        while self._queue and len(self._seen) < _MOST_OBJECTS:
            self._visit(*self._queue.popleft())
        if self._queue:
            self.facts["unchecked"] = self._queue[0][1]
        self._queue.clear()
        self._seen.clear()  # the script's objects must not live longer for this
        if self._globals:
            self.facts["globals"] = " ".join(sorted(self._globals))

    def changed_since(self, earlier: Holdings) -> str | None:
        keys = (*self.state, *earlier.state)
        return next((k[0] for k in keys if self.state.get(k) != earlier.state.get(k)), None)

    def _is_read(self, name: str) -> bool:
        """Whether to read a module's code: the user's, or that of a held object's package."""
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if file is None:
            return name == "__main__"
        is_installed = "-packages" in file and name.partition(".")[0] in self._packages
        return is_installed or frames.is_user_file(file)

    def _keep(self, name: str, state: object) -> None:
        self.state[name, len(self.state)] = state

    def _visit(self, thing: Any, name: str, is_sent: bool) -> None:
        kind = type(thing)
        if kind in _SCALARS:
            self._keep(name, hash(thing) if thing == thing else None)
            if kind is str and re.fullmatch(r"(cuda|mps|xpu)(:\d+)?", thing):
                self.facts.setdefault("device", name)
            return
        if id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if issubclass(kind, (type, types.FunctionType)):
            self._keep(name, id(thing))
            if is_sent and "<" in thing.__qualname__:
                self.facts.setdefault("unpicklable", name)
            if kind is types.FunctionType:
                self._function(thing, None)
            else:
                self._class(thing, _BUILDERS + _ENTRIES, set())
        elif issubclass(kind, types.ModuleType):
            if is_sent:
                self.facts.setdefault("unpicklable", name)
        elif kind in (types.MethodType, types.BuiltinFunctionType):
            owner = thing.__self__
            if not isinstance(owner, types.ModuleType):
                self._queue.append((owner, name, is_sent))
            if kind is types.MethodType and type(thing.__func__) is types.FunctionType:
                self._class(type(owner), [thing.__name__], set(attributes(owner)))
        elif kind is functools.partial:
            parts = (thing.func, *thing.args, *thing.keywords.values())
            self._queue.extend((part, name, is_sent) for part in parts)
        elif kind.__name__ == "_lru_cache_wrapper":
            self._queue.append((thing.__wrapped__, name, False))
        else:
            self._instance(thing, name, is_sent)

    def _instance(self, thing: Any, name: str, is_sent: bool) -> None:
        owner: type = type(thing)
        kind = _kind(owner)
        if kind == "generator" and _is_seeded_for_workers(thing):
            self.facts["draws"] = True
        elif kind in ("generator", "handle", "opaque"):
            self.facts.setdefault(kind, name)
        elif kind == "array":
            self._array(thing, name, is_sent)
        elif kind == "tensor":
            self._tensor(thing, name)
        elif kind == "place" and thing.type != "cpu":
            self.facts.setdefault("device", name)
        elif kind == "data":
            self._keep(name, id(thing))
        elif kind == "container":
            base: Any = next(each for each in _CONTAINERS if issubclass(type(thing), each))
            count = base.__len__(thing)
            step = count // _MOST_ITEMS + 1
            if base in (list, tuple):
                items = base.__getitem__(thing, slice(None, None, step))
            else:
                every = dict.values(thing) if base is dict else base.__iter__(thing)
                items = islice(every, 0, None, step)
            self._items(list(items), count, name, is_sent)
        if kind in ("object", "container"):
            held = attributes(thing)
            packages = (each.__module__.partition(".")[0] for each in owner.__mro__)
            self._packages.update(each for each in packages if not _TRUSTED.fullmatch(each))
            if is_sent and "<" in owner.__qualname__:
                self.facts.setdefault("unpicklable", owner.__name__)
            if _DRAWS.search(owner.__name__):
                self.facts["draws"] = True
            for key, value in held.items():
                if key not in _NOTICES:
                    is_name = key.isidentifier()
                    self._queue.append(
                        (value, f"{owner.__name__}.{key}" if is_name else name, is_sent)
                    )
            self._class(owner, _ENTRIES, set(held))

    def _items(self, items: list[Any], count: int, name: str, is_sent: bool) -> None:
        kinds = set(map(type, items))
        self._keep(name, (count, hash(tuple(items if kinds <= _SCALARS else map(id, items)))))
        for kind in sorted(kinds - (_SCALARS if count > _MOST_OF_A_TYPE else set()), key=id):
            alike = [item for item in items if type(item) is kind] if len(kinds) > 1 else items
            some = alike[:: (len(alike) - 1) // _MOST_OF_A_TYPE + 1]
            self._queue.extend((item, name, is_sent) for item in some)

    def _array(self, array: Any, name: str, is_sent: bool) -> None:
        numpy = sys.modules["numpy"]
        plain = numpy.ndarray.view(array, numpy.ndarray)
        if isinstance(array, numpy.memmap) or not plain.size:  # reading it would touch the disk
            self._keep(name, id(array))
            return
        step = plain.nbytes // _MOST_BYTES + 1
        some = plain if step == 1 else plain.flat[:: max(plain.size // 1024, 1)]
        if plain.dtype.kind == "O":
            self._items(list(some.flat), plain.size, name, is_sent)
        else:
            self._keep(name, (id(array), zlib.adler32(some.tobytes())))

    def _tensor(self, tensor: Any, name: str) -> None:
        with sys.modules["torch"]._C.DisableTorchFunction():
            if tensor.device.type != "cpu":
                self.facts.setdefault("device", name)
            elif tensor.requires_grad:
                self.facts.setdefault("trained", name)
            self._keep(name, (id(tensor), None if tensor.is_inference() else tensor._version))

    def _class(self, owner: type, entries: Iterable[str], held: set[str]) -> None:
        """Follows the user's methods that reading an example can reach."""
        members = [
            pair
            for c in owner.__mro__
            if self._is_read(c.__module__)
            for pair in list(vars(c).items())
        ]
        if not members:
            return
        functions = [(key, _unwrapped(value)) for key, value in members]
        functions = [(key, value) for key, value in functions if type(value) is types.FunctionType]

        def reachable(starts: Iterable[str]) -> set[str]:
            found = set(starts)
            while True:
                more = {n for key, f in functions if key in found for n in names_in(f.__code__)}
                if more <= found:
                    return found
                found |= more

        reading, building = reachable(entries), reachable(_BUILDERS)
        for key, function in functions:
            if key in reading and (key not in _BUILDERS or key in entries):
                self._function(function, held if key not in _BUILDERS else None)
            elif key not in building and _operands(function.__code__, "STORE_ATTR") & reading:
                self.facts.setdefault("setter", f"{owner.__name__}.{key}")
        for key, value in members:
            is_data = not key.startswith("__") and not hasattr(type(value), "__get__")
            if key in reading and is_data and key not in held:
                self._queue.append((value, f"{owner.__name__}.{key}", False))

    def _function(self, function: Any, held: set[str] | None) -> None:
        code = function.__code__
        if not frames.is_user_code(code) and not self._is_read(str(function.__module__)):
            return
        names, title = names_in(code), frames.name_of(code)
        stored = _operands(code, "STORE_ATTR") & (held or set()) | _operands(code, "STORE_GLOBAL")
        if stored:
            self.facts.setdefault("writes", min(stored))
        texts = [one for each in _codes(code) for one in each.co_consts if type(one) is str]
        if "cuda" in names or any(re.fullmatch(r"(cuda|mps|xpu)(:\d+)?", one) for one in texts):
            self.facts.setdefault("device", title)
        for fact, name in (("asks_for_worker", "get_worker_info"), ("handle", "lseek")):
            if name in names:
                self.facts.setdefault(fact, title)
        if any(map(_DRAWS.search, names)):
            self.facts["draws"] = True
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._queue.extend((value, title, False) for value in defaults)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with guarded(ValueError):  # not assigned yet
                self._queue.extend([(cell.cell_contents, name, False)] * (name != "__class__"))
        for name in sorted(_operands(code, "LOAD_GLOBAL")):
            if name in function.__globals__:
                self._global(function.__globals__[name], name, names, function.__module__)

    def _global(self, value: Any, name: str, names: frozenset[str], home: str) -> None:
        self._queue.append((value, name, False))
        if home == "__main__":
            self._globals.add(name)
        if issubclass(type(value), types.ModuleType):
            if value.__name__.partition(".")[0] in ("jax", "tensorflow", "cupy"):
                self.facts.setdefault("runtime", name)
            members = vars(value) if self._is_read(value.__name__) else {}
            self._queue.extend(
                (members[n], f"{name}.{n}", False) for n in sorted(names) if n in members
            )


def _unwrapped(member: Any) -> Any:
    if type(member) in (staticmethod, classmethod):
        return member.__func__
    if type(member).__name__ == "_lru_cache_wrapper":
        return member.__wrapped__
    return member.fget if type(member) is property else member
