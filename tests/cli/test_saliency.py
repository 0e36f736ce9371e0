import numpy as np
import pytest

IMAGES = ("saliency", "synthetic:64", "--size", 32)


def test_maps_are_written_kept_and_replaced_only_on_request(cli, tmp_path):
    out = tmp_path / "[new]" / "maps.npy"
    for _ in range(2):
        result = cli(*IMAGES, "--model", "spectral-residual", "--out", out)
        assert result.code == 0
        assert f"{out} holds 64 spectral-residual maps of synthetic:64" in result.out
    refused = cli(*IMAGES, "--model", "flat", "--out", out)
    assert refused.code == 2
    assert "--overwrite" in refused.err
    assert np.ptp(np.load(out)) > 1
    assert cli(*IMAGES, "--model", "flat", "--out", out, "--overwrite").code == 0
    assert np.ptp(np.load(out)) == 0


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [("gase", "maps.npy", 'Did you mean "gaze"'), ("flat", "maps.png", "ends in .npy")],
)
def test_a_mistake_gets_one_message_and_writes_nothing(cli, tmp_path, model, name, message):
    result = cli(*IMAGES, "--model", model, "--out", tmp_path / name)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert not list(tmp_path.iterdir())
