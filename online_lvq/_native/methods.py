"""Methods that go from a user's call straight into an entry, without a Python frame.

The frame, and Numba's unpacking of the arguments, cost as much as a small model's maths. Each method here
takes only the plainest call, and hands any other to the Python method that it replaces. The code is a few
lines of LLVM, which compile in milliseconds.
"""

import ctypes
import inspect
from string import Template
from typing import Any

from llvmlite import binding as llvm

from online_lvq._native.atomic import NO_GIL
from online_lvq._native.cache import Entry

_FASTCALL_WITH_KEYWORDS = 0x82
_ATTRIBUTE = "_address"  # of the owner's header
_kept_alive: list[Any] = []

# CPython's vectorcall convention: the owner, its arguments, their number, and the names of any keywords.
_METHOD = """
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyMethod_New(ptr, ptr)
declare ptr @PyDict_GetItem(ptr, ptr)
declare ptr @PyList_GetItem(ptr, i64)
declare i64 @PyLong_AsSsize_t(ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

define ptr @method(ptr %owner, ptr %arguments, i64 %n, ptr %keywords) {
  %positional = icmp eq ptr %keywords, null
  %complete = icmp eq i64 %n, $n_arguments
  %plain = and i1 %positional, %complete
  br i1 %plain, label %find, label %python
find:
  %number = call ptr @PyObject_GetAttr(ptr %owner, ptr $attribute)
  %unbuilt = icmp eq ptr %number, null
  br i1 %unbuilt, label %fail, label %quick
quick:
  %address = call i64 @PyLong_AsSsize_t(ptr %number)
  call void @Py_DecRef(ptr %number)
  %header = inttoptr i64 %address to ptr
  %cell = getelementptr ptr, ptr %header, i64 $cell
  %x = load ptr, ptr %arguments
$body
python:
  %bound = call ptr @PyMethod_New(ptr $python, ptr %owner)
  %exhausted = icmp eq ptr %bound, null
  br i1 %exhausted, label %fail, label %delegate
delegate:
  %result = call ptr @PyObject_Vectorcall(ptr %bound, ptr %arguments, i64 %n, ptr %keywords)
  call void @Py_DecRef(ptr %bound)
  ret ptr %result
fail:
  ret ptr null
}
"""
_ANSWERING = """
  %index = call i64 $entry(i64 %address, ptr %x, i64 0)
  %answered = icmp sge i64 %index, 0
  br i1 %answered, label %answer, label %python
answer:
  %labels = load ptr, ptr %cell
  %label = call ptr @PyList_GetItem(ptr %labels, i64 %index)
  call void @Py_IncRef(ptr %label)
  ret ptr %label
"""
_LEARNING = """
  %indices = load ptr, ptr %cell
  %second = getelementptr ptr, ptr %arguments, i64 1
  %y = load ptr, ptr %second
  call void @Py_IncRef(ptr %indices)
  %found = call ptr @PyDict_GetItem(ptr %indices, ptr %y)
  %still = load ptr, ptr %cell  ; hashing the label may have let another thread replace the dict
  %same = icmp eq ptr %still, %indices
  call void @Py_DecRef(ptr %indices)
  %known = icmp ne ptr %found, null
  %usable = and i1 %known, %same
  br i1 %usable, label %learn, label %python
learn:
  %index = call i64 @PyLong_AsSsize_t(ptr %found)
  %outcome = call i64 $entry(i64 %address, ptr %x, i64 %index, double 1.0, i64 0)
  switch i64 %outcome, label %python [i64 0, label %done i64 1, label %chores]
done:
  call void @Py_IncRef(ptr $none)
  ret ptr $none
chores:
  %after = call ptr @PyObject_CallOneArg(ptr $chores, ptr %owner)
  ret ptr %after
"""


class _Definition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def hasten_answering(cls: type, name: str, entry: Entry, cell: int) -> None:
    """`entry(address, x, 0)` gives a place in the list that the header's `cell` points at, or less than 0."""
    entry.on_load = lambda address: _install(cls, name, _ANSWERING, 1, cell, address, {})


def hasten_learning(cls: type, name: str, entry: Entry, cell: int, chores: Any) -> None:
    """`entry(address, x, index, 1.0, 0)` gives 0, or 1 for `chores(owner)`. `cell` points at a dict."""
    objects = {"none": None, "chores": chores}
    entry.on_load = lambda address: _install(cls, name, _LEARNING, 2, cell, address, objects)


def _install(cls: type, name: str, body: str, n: int, cell: int, entry: int, objects: dict[str, Any]) -> None:
    python = vars(cls)[name]
    if NO_GIL or getattr(python, "__module__", None) != cls.__module__ or hasattr(python, "__wrapped__"):
        return  # or a user has put a method of their own there
    objects = objects | {"python": python, "attribute": _ATTRIBUTE}
    addresses = {key: id(each) for key, each in objects.items()} | {"entry": entry}
    pointers = {key: f"inttoptr (i64 {address} to ptr)" for key, address in addresses.items()}
    source = Template(_METHOD.replace("$body", body)).substitute(pointers, n_arguments=n, cell=cell)
    machine = llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(python).parameters.values()]
    doc = f"{name}(${', '.join(map(str, parameters))})\n--\n\n{python.__doc__}"
    function = engine.get_function_address("method")
    definition = _Definition(name.encode(), function, _FASTCALL_WITH_KEYWORDS, doc.encode())
    _kept_alive.extend([objects, engine, definition])
    describe = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
    setattr(cls, name, describe(("PyDescr_NewMethod", ctypes.pythonapi))(cls, ctypes.addressof(definition)))
