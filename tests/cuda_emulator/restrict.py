"""A check of `__restrict__`, whose misuse g++ does not punish as a GPU's compiler may.

The qualifier promises that no other thread writes what this one reads, so a load may cross a
barrier. The check reads the text: it misses a barrier or a read that is only in a helper.
"""

import re

from .compiler import KERNEL, CompileException

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
RESTRICTED = re.compile(r"(const\s+)?\w+\s*\*\s*__restrict__\s+(\w+)")


def check_restrict(source):
    """Refuse a kernel with a barrier that reads an array which is writable and `__restrict__`."""
    source = COMMENT.sub("", source)
    for kernel in KERNEL.finditer(source):
        start = source.index("{", kernel.end())
        body = source[start : _after_closing(source, start, "}")]
        if "__syncthreads" not in body:
            continue
        for const, name in RESTRICTED.findall(source[kernel.end() : start]):
            ends = (
                _after_closing(body, m.end() - 1, "]") for m in re.finditer(rf"\b{name}\[", body)
            )
            if not const and any(not re.match(r"\s*=[^=]", body[end:]) for end in ends):
                raise CompileException(f"{kernel[2]} has a barrier, and reads __restrict__ {name}")


def _after_closing(text, start, closing):
    depth = 0
    for place in range(start, len(text)):
        depth += (text[place] == text[start]) - (text[place] == closing)
        if depth == 0:
            return place + 1
    return len(text)
