"""The primitives as machine instructions, through Numba's public `intrinsic`. Both ways to run the kernels use them.

LLVM picks the instructions that the processor has, so nothing here is about one kind of processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tokenloom.kernels import primitives

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_WINDOW = ir.VectorType(_BYTE, primitives.WINDOW)


def _address(context: Any, builder: Any, kind: Any, place: Any, pointee: Any = None) -> Any:
    """`place` is an array and an index into it."""
    array, index = place
    address = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return address if pointee is None else builder.bitcast(address, pointee.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, array, arguments))
        return context.cast(builder, value, array.dtype, types.int64)

    return types.int64(array, types.int64), generate


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.cast(builder, arguments[2], types.int64, array.dtype)
        builder.store(item, _address(context, builder, array, arguments[:2]))
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64), generate


def _load_word(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments, pointee=_WORD), align=1)

    return types.int64(array, types.int64), generate


def _store_word(_: Any, array: Any, index: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, arguments[:2], pointee=_WORD), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64), generate


def _copying(size: int) -> Any:
    def typed(_: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            block = ir.VectorType(_BYTE, size)
            value = builder.load(_address(context, builder, source, arguments[2:], pointee=block), align=1)
            builder.store(value, _address(context, builder, target, arguments[:2], pointee=block), align=1)
            return context.get_dummy_value()

        return types.void(target, types.int64, source, types.int64), generate

    return typed


def _bits_between(_: Any, array: Any, index: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def repeated(number: Any) -> Any:
            one = builder.insert_element(_WINDOW(None), builder.trunc(number, _BYTE), _INT(0))
            return builder.shuffle_vector(one, one, ir.VectorType(_INT, primitives.WINDOW)(None))

        window = builder.load(_address(context, builder, array, arguments[:2], pointee=_WINDOW), align=1)
        above = builder.sub(window, repeated(arguments[2]))
        is_between = builder.icmp_unsigned("<=", above, repeated(builder.sub(arguments[3], arguments[2])))
        return builder.bitcast(is_between, _WORD)

    return types.int64(array, types.int64, types.int64, types.int64), generate


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _INT, _INT, _INT])
        function = builder.module.globals.get("llvm.prefetch.p0") or ir.Function(
            builder.module, shape, "llvm.prefetch.p0"
        )
        for_writing, in_all_caches, as_data = _INT(1), _INT(3), _INT(1)
        address = _address(context, builder, array, arguments, pointee=_BYTE)
        builder.call(function, [address, for_writing, in_all_caches, as_data])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


def _counting(operation: str, *more: Any) -> Any:
    def typed(_: Any, word: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, operation)(arguments[0], *more)

        return types.int64(types.int64), generate

    return typed


def _wrapping(operation: str) -> Any:
    def typed(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, operation)(*arguments)

        return types.int64(types.int64, types.int64), generate

    return typed


_ZERO_IS_ALLOWED = ir.IntType(1)(0)
INSTRUCTIONS: dict[object, Any] = {
    primitives.load: intrinsic(_load),
    primitives.store: intrinsic(_store),
    primitives.load_word: intrinsic(_load_word),
    primitives.store_word: intrinsic(_store_word),
    primitives.copy_window: intrinsic(_copying(primitives.WINDOW)),
    primitives.copy_eight: intrinsic(_copying(8 * 4)),
    primitives.bits_between: intrinsic(_bits_between),
    primitives.prefetch: intrinsic(_prefetch),
    primitives.trailing_zeros: intrinsic(_counting("cttz", _ZERO_IS_ALLOWED)),
    primitives.leading_zeros: intrinsic(_counting("ctlz", _ZERO_IS_ALLOWED)),
    primitives.count_ones: intrinsic(_counting("ctpop")),
    primitives.wrapping_add: intrinsic(_wrapping("add")),
    primitives.wrapping_multiply: intrinsic(_wrapping("mul")),
}
