"""The loop IR: typed expressions, statements and buffers, and tools to build and rewrite them."""

from intrinlab.tir import expr, intrinsics, ir_builder, maths, numpy_calls, operators, printer, stmt  # noqa: F401
from intrinlab.tir.buffer import AddressOf, Buffer, Load, decl_buffer
from intrinlab.tir.dtype import DType, as_dtype
from intrinlab.tir.expr import (
    EQ,
    GE,
    GT,
    LE,
    LT,
    NE,
    Add,
    And,
    Binary,
    Call,
    Cast,
    Compare,
    Conditional,
    Div,
    FloatImm,
    FloorDiv,
    FloorMod,
    IntImm,
    Let,
    Max,
    Min,
    Mul,
    Not,
    Or,
    Reinterpret,
    Require,
    Select,
    ShiftLeft,
    ShiftRight,
    SizeVar,
    Sub,
    Var,
    Xor,
)  # fmt: skip
from intrinlab.tir.function import Function
from intrinlab.tir.intrinsics import (
    address_of,
    all_lanes,
    any_lane,
    atomic_add,
    barrier,
    bits_to_mask,
    call_extern,
    call_intrin,
    call_llvm_intrin,
    call_pure_extern,
    compress,
    context_id,
    let,
    mask_to_bits,
    prefetch,
    q_multiply_shift,
    reduce_max,
    reduce_min,
    reduce_sum,
    reinterpret,
    vectorcombine,
    vectorhigh,
    vectorlow,
)  # fmt: skip
from intrinlab.tir.maths import *  # noqa: F403
from intrinlab.tir.maths import fence
from intrinlab.tir.node import Expr, Stmt
from intrinlab.tir.operators import all_of as all
from intrinlab.tir.operators import any_of as any
from intrinlab.tir.operators import const, floordiv, floormod, if_then_else, select
from intrinlab.tir.operators import floordiv as indexdiv
from intrinlab.tir.operators import floormod as indexmod
from intrinlab.tir.operators import maximum as max
from intrinlab.tir.operators import minimum as min
from intrinlab.tir.rewrite import ir_transform, post_order_visit, substitute
from intrinlab.tir.stmt import (
    Allocate,
    Assert,
    AttrStmt,
    Break,
    Evaluate,
    For,
    ForKind,
    IfThenElse,
    LetStmt,
    SeqStmt,
    Store,
    While,
)  # fmt: skip
from intrinlab.tir.vector import Broadcast, Permute, Ramp, Shuffle

__all__ = [  # noqa: RUF022
    # Types, buffers and whole programs
    "DType", "as_dtype", "Buffer", "decl_buffer", "Function", "ir_builder",
    # Expression nodes
    "Expr", "Var", "SizeVar", "IntImm", "FloatImm", "Cast", "Reinterpret", "Binary", "Add", "Sub",
    "Mul", "Div", "FloorDiv", "FloorMod", "Min", "Max", "And", "Or", "Xor", "Not", "ShiftLeft",
    "ShiftRight", "Compare", "EQ", "NE", "LT", "LE", "GT", "GE", "Select", "Conditional", "Ramp",
    "Broadcast", "Shuffle", "Permute", "Let", "Require", "Load", "AddressOf", "Call",
    # Statement nodes
    "Stmt", "Store", "For", "ForKind", "While", "Break", "IfThenElse", "LetStmt", "Allocate",
    "SeqStmt", "Evaluate", "Assert", "AttrStmt",
    # Lane by lane
    "const", "let", "all", "any", "if_then_else", "select", "min", "max", "floordiv", "floormod",
    "indexdiv", "indexmod", "reinterpret", "q_multiply_shift", "fence",
    # Across lanes
    "vectorlow", "vectorhigh", "vectorcombine", "reduce_sum", "reduce_min", "reduce_max",
    "any_lane", "all_lanes", "mask_to_bits", "bits_to_mask", "compress",
    # Memory and calls
    "address_of", "atomic_add", "prefetch", "barrier", "context_id", "call_intrin",
    "call_extern", "call_pure_extern", "call_llvm_intrin",
    # Passes
    "substitute", "post_order_visit", "ir_transform",
]  # fmt: skip
__all__ += maths.__all__
