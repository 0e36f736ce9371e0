import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from PIL import Image

from cortmag import InputError
from cortmag.ssl.images import load_images


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CORTMAG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_jobs_that_start_together_decode_once(make_folder):
    folder, calls = make_folder(*(f"{number}.png" for number in range(200))), []

    def job(_):
        return load_images(folder, 16, progress=lambda *call: calls.append(call)).fingerprint

    with ThreadPoolExecutor(4) as pool:
        fingerprints = set(pool.map(job, range(5)))
    assert len(fingerprints) == 1
    assert calls == [(128, 200), (200, 200)]


def test_a_file_replaced_with_its_size_and_date_kept_is_noticed(make_folder, cache):
    folder = make_folder("a.bmp")
    before, status = load_images(folder, 16).unlabeled, (folder / "a.bmp").stat()
    Image.new("RGB", (16, 16), "white").save(folder / "a.bmp")
    os.utime(folder / "a.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (load_images(folder, 16).unlabeled.read([0]) == 255).all()
    assert not (before.read([0]) == 255).all()
    assert len(list(cache.rglob("*-pixels.npy"))) == 1


def test_a_truncated_cache_is_rebuilt(make_folder, cache):
    folder = make_folder("a.png", "b.png")
    expected = load_images(folder, 16).unlabeled.read([1])
    os.truncate(next(cache.rglob("*-pixels.npy")), 200)
    assert load_images(folder, 16).unlabeled.read([1]).equal(expected)


def test_too_little_disk_is_refused_before_decoding(make_folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(InputError, match="CORTMAG_CACHE"):
        load_images(make_folder("a.png"), 16)


def test_pixels_are_never_all_in_memory(make_folder):
    folder = make_folder(*(f"{number}.bmp" for number in range(640)))
    tracemalloc.start()
    try:
        load_images(folder, 96)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 640 * 3 * 96 * 96 / 3
