"""The 64-bit words that configure a sort or a merge, and that report what a merge took."""

from __future__ import annotations

import intrinlab as il
from intrinlab.errors import check_choice, check_integer


def _per_queue(name: str, first_bit: int, width: int) -> dict[str, tuple[int, int]]:
    return {f"{name}{queue}": (first_bit + queue * width, width) for queue in range(4)}


# Each field's lowest bit and width.
_FORMATS = {
    "mrg_sort4_config": {
        "repeat": (0, 8),
        **_per_queue("length", 8, 12),
        "suspend": (59, 1),
        "valid_bit": (60, 4),
    },
    "mrg_sort_config": {"repeat": (0, 8), "valid_bit": (8, 4), "suspend": (12, 1)},
    "mrg_sort_lengths": _per_queue("length", 0, 16),
    "sort32_config": {"repeat": (56, 8)},
    "proposal_status": _per_queue("count", 0, 13),
    "packed_status": _per_queue("count", 0, 16),
}


def encode_word(kind: str, **fields: int) -> int:
    """Pack `fields` into a word of this `kind`. Fields that are left out hold zero.

    >>> hex(ascend.encode_word("mrg_sort_config", repeat=1, valid_bit=15))
    '0xf01'
    """
    check_choice("kind", kind, _FORMATS)
    word = 0
    for name, value in fields.items():
        check_choice(f"each field of {kind}", name, _FORMATS[kind])
        lowest, width = _FORMATS[kind][name]
        word |= check_integer(name, value, 0, 2**width - 1) << lowest
    return word


def decode_word(kind: str, word: int) -> dict[str, int]:
    """Unpack a `word` of this `kind` into a dict of its fields.

    >>> ascend.decode_word("mrg_sort_config", 0xF01)
    {'repeat': 1, 'valid_bit': 15, 'suspend': 0}
    """
    check_choice("kind", kind, _FORMATS)
    word = check_integer("word", word, 0, 2**64 - 1)
    fields = {name: (word >> lowest) % 2**width for name, (lowest, width) in _FORMATS[kind].items()}
    if stray := word ^ encode_word(kind, **fields):
        raise il.ArgumentValueError(f"word has the bits {stray:#x} set, which {kind} does not use")
    return fields
