import os
import subprocess
import sys
from pathlib import Path
from shutil import copytree

import pytest

RUN = Path(__file__).parents[1] / "fixtures" / "sweep-v1"
WITHOUT_TORCH = """
import sys
from cortmag.cli import main
try:
    main()
finally:
    assert "torch" not in sys.modules
"""


@pytest.mark.parametrize(
    "command", ["--help", "fit engel1994 --model exponential --out fits", "report sweep"]
)
def test_it_needs_neither_torch_nor_unicode_output(tmp_path, command):
    copytree(RUN, tmp_path / "sweep")
    arguments = [sys.executable, "-c", WITHOUT_TORCH, *command.split()]
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    ran = subprocess.run(arguments, cwd=tmp_path, env=plain, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
