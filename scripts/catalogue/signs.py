"""Which lanes of an x86 vector are unsigned. C says only `__m256i`, and LLVM only `i16`."""

from __future__ import annotations

import re

# By the operation in the name: the signs of the integer vectors that it takes, and of its result.
# One operand stands for all. A masked form's extra operand has the sign of the result.
_BY_OPERATION = {
    "maddubs": "us>s",
    "packus?|packs_pu16": "s>u",
    "dp[bw]usds?": "sus>s",
    "dp[bw]suds?": "ssu>s",
    "dp[bw]uuds?": "u>u",
    r"cvtusepi\d+": "u>u",
    # These see only bits, or shift zeros in.
    "shuffle_e?pi8|b?srl[iv]?|ro[lrt][vi]?|sh[lr]d[iv]|popcnt|lzcnt|multishift|bitshuffle": "u>u",
    r"(gf2p8|aes|sha\d|sm[34]|clmul)\w*": "u>u",
}


def signs(name: str, widths: list[int], result_width: int) -> tuple[list[str], str]:
    """An "s" or a "u" for the integer vectors with lanes of these `widths`, and for the result."""
    for operation, rule in _BY_OPERATION.items():
        if re.search(rf"_({operation})(_|$)", name):
            operands, result = rule.split(">")
            if len(operands) == 1 and (operands == result or "_mask_" not in name):
                return [operands] * len(widths), result
            own = list(operands) if operands[1:] else [operands] * 2
            return [result] * (len(widths) - len(own)) + own, result

    # Otherwise the name says it: in `cvtepu8_epi16` the bytes are unsigned, and the words signed.
    named = [(int(bits), sign) for sign, bits in re.findall(r"(?:ep|_p)([iu])(\d+)", name)]

    def sign_of(width: int) -> str:
        sign = dict(named).get(width, named[-1][1]) if named else "i"
        return "u" if sign == "u" else "s"

    return list(map(sign_of, widths)), sign_of(result_width)
