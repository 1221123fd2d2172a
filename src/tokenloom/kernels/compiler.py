"""Compiles every kernel into one object file. As a program, it writes that to the descriptor that it is given.

It uses private parts of Numba, so its result must pass `self_test.py`. If anything fails, `jit.py` runs the kernels.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, get_args

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from tokenloom.kernels import jit, object_file, primitives, self_test
from tokenloom.kernels.instructions import INSTRUCTIONS

_WORD, _INT = ir.IntType(64), ir.IntType(32)


def _compiled(function: Any, *, inline: bool) -> Any:
    # Callers allocate every array, so reference counting can be off. It would cost an atomic instruction a call.
    options = dict(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return numba.njit(jit.parameter_types(function), forceinline=inline, **options)(jit.with_callees(function, _callee))


@cache
def _callee(function: Any) -> Any:
    return INSTRUCTIONS.get(function) or _compiled(function, inline=function not in _kernels())


@cache
def _kernels() -> list[Any]:
    paths = (path for path in sorted(object_file.FOLDER.glob("*.py")) if "\n@kernel\n" in path.read_text("utf-8"))
    names = (name for path in paths for name in vars(import_module(f"tokenloom.kernels.{path.stem}")).values())
    return list(dict.fromkeys(found.function for found in names if isinstance(found, primitives.Kernel)))


def _argument(context: Any, builder: Any, annotation: Any, next_cell: Callable[[], Any]) -> Any:
    kind = jit.numba_type(annotation)
    if not isinstance(kind, types.Array):
        return context.cast(builder, next_cell(), types.int64, kind)
    _, item, shape = get_args(annotation)
    array, row = context.make_array(kind)(context, builder), np.empty((2, *shape), item)
    context.populate_array(
        array,
        data=builder.inttoptr(next_cell(), array.data.type),
        shape=[next_cell(), *map(_WORD, shape)],
        strides=list(map(_WORD, row.strides)),
        itemsize=_WORD(row.itemsize),
        meminfo=None,
    )
    return array._getvalue()


def _entry(kernel: Any) -> Any:
    """A module with the kernel, and a function that calls it with the frame that `object_file.caller` describes."""
    (compiled,), symbol = _callee(kernel).overloads.values(), object_file.symbol_of(kernel)
    context, result = compiled.target_context, compiled.signature.return_type
    module = context.create_module(symbol)
    function = ir.Function(module, ir.FunctionType(_INT, [_WORD.as_pointer()]), symbol)
    builder = ir.IRBuilder(function.append_basic_block())
    *parameters, _ = kernel.__annotations__.values()
    cells = [builder.gep(function.args[0], [_WORD(index)]) for index in range(2 * len(parameters))]
    unread = iter(cells)
    arguments = [_argument(context, builder, kind, lambda: builder.load(next(unread))) for kind in parameters]
    status, value = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, arguments)
    with builder.if_then(status.is_error, likely=False):
        pickled = builder.load(status.excinfoptr)
        builder.store(builder.ptrtoint(builder.extract_value(pickled, 0), _WORD), cells[0])
        builder.store(builder.zext(builder.extract_value(pickled, 1), _WORD), cells[1])
        builder.ret(_INT(1))
    if isinstance(result, types.UniTuple):
        for cell, part in zip(cells, cgutils.unpack_tuple(builder, value), strict=False):
            builder.store(context.cast(builder, part, result.dtype, types.int64), cell)
    elif result != types.none:
        builder.store(context.cast(builder, value, result, types.int64), cells[0])
    builder.ret(_INT(0))
    linked = binding.parse_assembly(str(module))
    linked.link_in(binding.parse_assembly(compiled.library.get_llvm_str()))
    for part in (*linked.functions, *linked.global_variables):
        if not part.is_declaration and part.name != symbol:
            part.linkage = "internal"
    return linked


def machine_code() -> bytes:
    numba.config.OPT = numba.config._OptLevel(0)  # Numba would optimise each function again in each of its callers
    whole, *others = map(_entry, _kernels())
    for other in others:
        whole.link_in(other)
    machine = object_file.target_machine()
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(whole, passes)
    # A kernel that allocates would call into Numba, and a process without it would abort on loading.
    for function in whole.functions:
        if function.is_declaration and not function.name.startswith("llvm."):
            getattr(ctypes.CDLL(None), function.name)
    return bytes(machine.emit_object(whole))


if __name__ == "__main__":
    code = machine_code()
    engine = object_file.engine_with(code)
    self_test.check(object_file.caller(engine, self_test.exercise.__wrapped__))  # type: ignore[attr-defined]
    with open(int(sys.argv[1]), "wb") as target:
        target.write(code)
