import shutil

import pytest

PACKAGES = {
    "arm-none-eabi-gcc": "gcc-arm-none-eabi and libnewlib-arm-none-eabi",
    "avr-g++": "gcc-avr and avr-libc",
}


@pytest.fixture
def need():
    def check(*programs):
        for program in programs:
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed; Debian has it in {PACKAGES.get(program, program)}")

    return check


@pytest.fixture
def header(tmp_path, need):
    need("gcc")
    return tmp_path / "pump.h"
