"""The kernels at each instruction set that this processor can run, and the choice on Arm."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from clusterkit.native import host

TESTS = Path(__file__).parent.parent
AVX2 = "+avx2,+fma,+bmi,+bmi2,+popcnt"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"
BYTES = "elkan or largest_sums"
# The loops that are left out use no vectors.
ALL = f"{BYTES} or hamerly or sketch or kanungo or numeral or any_exponent or plus_kernel or sparse"
# The features, the vector width and product of bytes that they must bring, and the tests to run.
# Where another level has the same width, only the products of bytes differ.
LEVELS = {
    "AVX-512 VNNI": (f"{AVX512},+avx512vnni", (32, "avx512vnni"), ALL),
    "AVX-512": (AVX512, (32, "avx2"), BYTES),
    "AVX-VNNI": (f"{AVX2},+avxvnni", (16, "avxvnni"), BYTES),
    "AVX2": (AVX2, (16, "avx2"), ALL),
    "plain x86": ("+sse2", (16, None), ALL),
    "plain Arm": ("+neon", (16, None), BYTES),
}
PROGRAM = """
import sys, pytest
from clusterkit.native import host
assert repr((host.SINGLES, host.BYTE_PRODUCTS)) == sys.argv[1]
sys.exit(pytest.main(sys.argv[2:]))
"""


@pytest.mark.parametrize("level", LEVELS)
def test_the_kernels_pass_at_a_lesser_instruction_set(level):
    features, brought, chosen = LEVELS[level]
    if not set(features.split(",")) <= set(host.FEATURES.split(",")):
        pytest.skip("this processor cannot run it")
    if brought == (host.SINGLES, host.BYTE_PRODUCTS):
        pytest.skip("every other test runs it")
    cpu = "generic" if "Arm" in level else "x86-64"
    files = TESTS / "methods/test_near_ties.py", TESTS / "native/test_kernels.py"
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM, repr(brought), "-x", "-k", chosen, *files],
        env=os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


ON_ARM = """
import sys
import numba  # while the processor is still this one
from llvmlite import binding as llvm, ir
from numpy._core._multiarray_umath import __cpu_features__

triple, listed, has_dot_product = sys.argv[1:]
llvm.get_host_cpu_features = lambda: llvm.targets.FeatureMap.fromkeys(listed.split(), True)
__cpu_features__["ASIMDDP"] = has_dot_product == "True"
from clusterkit.native import dots, host

function = ir.Function(ir.Module(), ir.FunctionType(dots._WORDS, [dots._WORDS] * 3), "products")
builder = ir.IRBuilder(function.append_basic_block())
running = dots._Sum(builder, function.args[0])
running.add_products(*function.args[1:])
builder.ret(running.words())
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(triple).create_target_machine("generic", host.FEATURES)
assembly = machine.emit_assembly(llvm.parse_assembly(str(function.module)))
print(host.BYTE_PRODUCTS, "sdot" in assembly)
"""


@pytest.mark.parametrize(
    ("triple", "listed", "has_dot_product", "expected"),
    [
        ("aarch64-linux-gnu", "neon fp-armv8 crc lse", True, "dotprod True"),
        ("arm64-apple-darwin", "", True, "dotprod True"),
        ("aarch64-linux-gnu", "neon fp-armv8 crc", False, "None False"),
    ],
)
def test_arms_dot_product_is_used_though_llvm_does_not_list_it(
    triple, listed, has_dot_product, expected
):
    command = [sys.executable, "-c", ON_ARM, triple, listed, str(has_dot_product)]
    assert subprocess.check_output(command, text=True).strip() == expected
