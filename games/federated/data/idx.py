"""The IDX format of MNIST and its relatives."""

import math

import numpy as np

from .unpacking import File

# A file starts with two zeros, 8 for unsigned bytes, and its number of axes.
CONTENTS = {b"\0\0\x08\x01": "labels", b"\0\0\x08\x03": "images"}


def read_idx(file: File, wanted: str) -> np.ndarray:
    """uint8: [examples] if `wanted` is "labels", [examples, rows, columns] if "images"."""
    content = file.content
    if (found := CONTENTS.get(content[:4])) is None:
        file.refuse(f"is not an IDX file of {wanted}: it starts with {content[:8]!r}.")
    if found != wanted:
        file.refuse(f"holds {found}, not {wanted}. Are the files swapped?")
    header = 4 + 4 * content[3]
    if len(content) < header:
        file.refuse("is truncated within its header. Get it again.")
    shape = [int.from_bytes(content[at : at + 4]) for at in range(4, header, 4)]
    if len(content) != (size := header + math.prod(shape)):
        file.refuse(
            f"is {'truncated' if len(content) < size else 'too long'}: its header promises "
            f"{shape[0]} {wanted} in {size} bytes, but it has {len(content)}. Get it again."
        )
    if 0 in shape:
        file.refuse(f"holds no {wanted}.")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
