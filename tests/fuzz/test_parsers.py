import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
def test_each_damaged_input_is_taken_or_gets_a_typed_error():
    command = [sys.executable, Path(__file__).with_name("parsers.py"), "60"]
    fuzzed = subprocess.run(command, capture_output=True, text=True)
    assert fuzzed.returncode == 0, fuzzed.stdout + fuzzed.stderr
    assert int(fuzzed.stdout.split()[0]) > 1000
