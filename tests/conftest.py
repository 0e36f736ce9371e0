import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest

from cortmag import CortmagWarning
from cortmag.cli import main

# Test processes share the cores, where idle OpenMP threads would spin. Torch is not yet loaded.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of research data that cannot ship with the project."""
    if "CORTMAG_TEST_DATA" not in os.environ:
        pytest.skip("CORTMAG_TEST_DATA is not set")
    return Path(os.environ["CORTMAG_TEST_DATA"])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORTMAG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("default", CortmagWarning)
            with pytest.raises(SystemExit) as stop:
                main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
