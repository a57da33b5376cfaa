"""A `Map`'s program as statements on four lanes, with the results of the portable backend."""

from collections.abc import Sequence

import numpy as np

from crossnn.backends.opencl.launch import Launch
from crossnn.backends.opencl.source import DType, literal, stored_type, vector_type
from crossnn.workloads.expression import Operation

# A comparison of vectors gives -1 for true, in lanes as wide as its operands'. Booleans are held as 0 and 1.
_ANY_TYPE = {
    "equal": "convert_int4({0} == {1}) & 1",
    "less": "convert_int4({0} < {1}) & 1",
    "less_equal": "convert_int4({0} <= {1}) & 1",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "not": "{0} ^ 1",
    "select": "select({2}, {1}, {mask}(-{0}))",
    "maximum": "MAXIMUM({0}, {1})",
    "minimum": "MINIMUM({0}, {1})",
}
_FLOAT = {
    **{
        name: f"{name}({{0}})" for name in ("sqrt", "exp", "log", "log1p", "sin", "cos", "tanh", "erf", "floor", "ceil")
    },
    "negate": "-{0}",
    "abs": "fabs({0})",
    "sign": "select(sign({0}), {0}, isnan({0}))",
    "round_even": "rint({0})",
    "round_away": "round({0})",
    "sigmoid": "1.0f / (1.0f + exp(-{0}))",
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "power": "pow({0}, {1})",
}
# `t` is the vector's type, and `u` the unsigned one, in which overflow is defined.
_UNSIGNED = {
    **dict.fromkeys(["floor", "ceil", "round_even", "round_away"], "{0}"),
    "abs": "as_{t}(abs({0}))",
    "negate": "as_{t}(-as_{u}({0}))",
    "sign": "clamp({0}, ({t})(0), ({t})(1))",
    "add": "as_{t}(as_{u}({0}) + as_{u}({1}))",
    "subtract": "as_{t}(as_{u}({0}) - as_{u}({1}))",
    "multiply": "as_{t}(as_{u}({0}) * as_{u}({1}))",
    "divide": "select({0} / max({1}, ({t})(1)), ({t})(0), {1} == 0)",
}
_SIGNED = _UNSIGNED | {
    "sign": "clamp({0}, ({t})(-1), ({t})(1))",
    "divide": "select({0} / select({1}, ({t})(1), ({1} == 0) | ({1} == -1)), as_{t}(as_{u}({0}) * as_{u}({1})), "
    "({1} == 0) | ({1} == -1))",
}


def refusal(program: Sequence[Operation]) -> str | None:
    if any(operation.dtype == np.float64 for operation in program):
        return "mobile GPUs have no float64"
    if any(operation.operator == "power" and operation.dtype.kind != "f" for operation in program):
        return "a power of integers"
    return None


def wrapped(value: str, dtype: DType) -> str:
    """An integer vector, brought into the type's range as C would."""
    narrowed = f"convert_{stored_type(dtype)}4({value})"
    return f"convert_int4({narrowed})" if dtype.itemsize < 4 else narrowed


def _cast(value: str, source: DType, target: DType) -> str:
    if target.kind == "b":
        return f"convert_int4({value} != 0) & 1"
    if target.kind == "f":
        return f"round_to_half(convert_float4({value}))" if target == np.float16 else f"convert_float4({value})"
    if source.kind == "f":
        # NaN should saturate to 0, but does not on PoCL.
        number = f"select({value}, (float4)(0), isnan({value}))"
        return f"convert_{vector_type(target)}(convert_{stored_type(target)}4_sat({number}))"
    return wrapped(value, target)


def _formula(operation: Operation, operands: Sequence[str], source: DType, loads: Sequence[str]) -> str:
    dtype, vector = operation.dtype, vector_type(operation.dtype)
    match operation.operator, operation.parameters:
        case "load", (index,):
            return f"({loads[int(index)]} != 0) & 1" if dtype.kind == "b" else loads[int(index)]
        case "constant", (value,):
            return f"({vector})({literal(value, vector[:-1])})"
        case "cast", _:
            return _cast(operands[0], source, dtype)
        case "rescale", (q, e):
            if dtype.itemsize == 8:
                return f"rescale_long({operands[0]}, {q}, {e})"
            return f"rescale({operands[0]}, (int4)({q}), (int4)({e}))"
    if pattern := _ANY_TYPE.get(operation.operator):
        return pattern.format(*operands, mask="convert_long4" if dtype.itemsize == 8 else "")
    if dtype.kind == "f":
        return _FLOAT[operation.operator].format(*operands)
    patterns = _UNSIGNED if vector.startswith("u") else _SIGNED
    return wrapped(patterns[operation.operator].format(*operands, t=vector, u=f"u{vector.removeprefix('u')}"), dtype)


def evaluate(launch: Launch, program: Sequence[Operation], loads: Sequence[str]) -> str:
    """Adds the program to the epilogue, and names its result. `loads` reads each operand."""
    names: list[str] = []
    for operation in program:
        source = program[operation.operands[0]].dtype if operation.operands else operation.dtype
        formula = _formula(operation, [names[position] for position in operation.operands], source, loads)
        names.append(launch.let(vector_type(operation.dtype), formula))
    return names[-1]
