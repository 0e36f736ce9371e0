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
def test_only_images_and_networks_load_torch(tmp_path, command):
    copytree(RUN, tmp_path / "sweep")
    arguments = [sys.executable, "-c", WITHOUT_TORCH, *command.split()]
    ran = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
