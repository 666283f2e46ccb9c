"""A script that compares pairs of LaTeX answers with math-verify, and writes 1 or 0 for each.

A model may write `9^{9^{9^9}}`. math-verify's own time limit is a signal, which only a main thread
can take and which a long call into C does not heed. Here a watchdog ends the whole process.
"""

import faulthandler
import json
import os
import re
import sys
from typing import Any

_MOST_BYTES = 2**31
_PLAIN_NAME = re.compile(r"[\w {}\\]+")


def _readings(text: str) -> list[Any]:
    """The answer as an expression and as normalised text.

    SymPy may paste a symbol's name into code that it runs, and `\\text` can spell any name. So an
    expression with an odd one is compared only as text.
    """
    import math_verify
    from sympy import Symbol
    from sympy.core.function import AppliedUndef

    def is_safe(reading: Any) -> bool:
        atoms = () if isinstance(reading, str) else reading.atoms(Symbol, AppliedUndef)
        return all(_PLAIN_NAME.fullmatch(atom.name) for atom in atoms)

    latex_only = [math_verify.LatexExtractionConfig()]  # The other reader calls `eval`.
    found = math_verify.parse(f"$\\boxed{{{text}}}$", latex_only, parsing_timeout=0)
    return list(filter(is_safe, found))


def _is_equal(reference: str, answer: str) -> bool:
    import math_verify

    return math_verify.verify(_readings(reference), _readings(answer), timeout_seconds=None)


def main() -> None:
    job = json.load(sys.stdin)
    _is_equal("1", "x")  # Loads the parser, before any clock runs.
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, hard))
    os.write(1, b"ready:")
    for reference, answer in job["pairs"]:
        faulthandler.dump_traceback_later(job["seconds"], exit=True)
        os.write(1, b"1" if _is_equal(reference, answer) else b"0")


if __name__ == "__main__":
    main()
