"""Building and running a folder's pump.h, on this machine or on an emulated Cortex-M4."""

import subprocess
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wdouble-promotion", "-Wshadow", "-Werror"]
HOST = ["gcc", "-std=c99", "-O2"]
SANITISED = [*HOST, "-O1", "-fsanitize=address,undefined,float-cast-overflow,float-divide-by-zero"]
SANITISED += ["-fno-sanitize-recover=all"]
CORTEX_M4 = ["arm-none-eabi-gcc", "-std=c99", "-Os", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-DCORTEX_M4"]
BOARD = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"]
QEMU = ["qemu-system-arm", "-machine", "mps2-an386", "-nodefaults", "-display", "none", "-semihosting"]
QEMU += ["-icount", "shift=0", "-kernel"]
ANSWER = [("label", "i4"), ("confidence", "f4"), ("learned", "i4")]
ANSWER += [
    ("predicting", "i4"),
    ("learning", "i4"),
    ("stack", "i4"),
]  # on the Cortex-M4: instructions, and bytes


def call(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=300)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def run(folder, X, labels, compiler=HOST, snapshot=None):
    """Answer each row and then learn it. With its dtype as `snapshot`, each answer has the model too."""
    X = np.asarray(X, np.float32)
    rows = np.rec.fromarrays([labels, X], dtype=[("label", "i4"), ("x", "f4", X.shape[1:])])
    rows.tofile(folder / "rows")
    emulated = compiler is CORTEX_M4
    flags = [*WARNINGS, *(BOARD if emulated else []), *(["-DSNAPSHOTS"] if snapshot else [])]
    call(folder, *compiler, *flags, "-I.", HERE / "driver.c", "-o", "driver", "-lm")
    call(folder, *(QEMU if emulated else []), "./driver")
    return np.fromfile(folder / "answers", ANSWER + ([("model", snapshot)] if snapshot else []))


def sizes(folder):
    """The bytes of code, of constants and of the model, on a Cortex-M4."""
    call(folder, *CORTEX_M4, *WARNINGS, "-I.", "-c", HERE / "calls.c")
    lines = call(folder, "arm-none-eabi-size", "-A", "calls.o").decode().splitlines()
    sections = (".text", ".rodata", ".bss")
    return [sum(int(line.split()[1]) for line in lines if line.startswith(section)) for section in sections]
