"""Set each of the screens' margins to zero in turn, in a copy of the package, and see a test fail.

`python tests/mutate_margins.py [WORD...]` tries those whose file or name holds one of the words.
Most need a compile, so this is no part of the suite.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
TESTS = ROOT / "tests/methods/test_near_ties.py"
# The files that have margins, and the screens that rely on each.
FILES = {
    "methods/kmeans/fast/screens.py": "numpy or stated_error",
    "methods/kmeans/fast/hamerly.py": "hamerly or sketch",
    "methods/kmeans/fast/elkan.py": "elkan",
    "methods/kmeans/fast/kanungo.py": "kanungo",
    "methods/kmeans/assignment.py": "gaps",
    "methods/kmeans/sparse.py": "sparse",
    "data/code_kernels.py": "elkan",
    "native/tiles.py": "elkan",
}
# A module that fails its self-test would fail every test, which would say nothing of them.
NO_SELF_TEST = "\nKernelScreen.passes_self_test = lambda *_: True\n"


def margins(source):
    for node in ast.walk(ast.parse(source)):
        is_set = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        if is_set and node.id.endswith("_MARGIN"):
            yield node.id, node.lineno


def failure(folder, chosen):
    """The first test that fails, if any. Anything but a failed assertion ends the check."""
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "--tb=line", "-W", "error", "-k", chosen],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder), "COLUMNS": "300"},
        capture_output=True,
        text=True,
    )
    failed = re.search(r"^FAILED \S+::(.+?) - (assert|AssertionError)", run.stdout, re.MULTILINE)
    if run.returncode and not failed:
        sys.exit(run.stdout + run.stderr)
    return failed and failed[1]


def main(words):
    survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(ROOT / "clusterkit", Path(folder, "clusterkit"))
        for file in (TESTS, ROOT / "tests/oracle.py"):
            shutil.copy(file, folder)
        with open(package / "methods/kmeans/fast/screens.py", "a") as file:
            file.write(NO_SELF_TEST)
        if not words and (test := failure(folder, "")):
            sys.exit(f"{test} fails with every margin in place")
        for file, chosen in FILES.items():
            source = (package / file).read_text()
            for name, line in margins(source):
                if words and not any(word in f"{file}:{name}" for word in words):
                    continue
                lines = source.splitlines()
                (package / file).write_text(
                    "\n".join([*lines[:line], f"{name} = 0.0", *lines[line:]])
                )
                test = failure(folder, chosen)
                print(f"{file}:{name}", f"killed by {test}" if test else "SURVIVED", flush=True)
                survivors += not test
            (package / file).write_text(source)
    return survivors


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
