import numpy as np
import pytest
from PIL import Image

from cortmag import InputError
from cortmag.ssl.images import load_images


def by_class(prefix="", classes=("cat", "dog"), count=10):
    return [f"{prefix}{name}/{number}.png" for name in classes for number in range(count)]


def test_a_flat_folder_has_no_labels_and_passes_over_other_files(make_folder):
    folder = make_folder("b.PNG", "a é.png", ".hidden.png", "__MACOSX/a.png", ".thumbs/a.png")
    (folder / "notes.txt").write_text("not an image")
    images = load_images(folder, 16)
    assert images.unlabeled.names == ["a é.png", "b.PNG"]
    assert (images.train, images.test, images.classes) == (None, None, ())
    assert (images.name, images.is_synthetic) == ("photos", False)


def test_class_folders_are_split_and_test_images_stay_out_of_pretraining(make_folder):
    folder = make_folder(*by_class())
    images = load_images(folder, 16)
    assert np.bincount(images.test.labels).tolist() == [2, 2]
    assert images.unlabeled.names == images.train.names
    assert images.unlabeled.labels is None
    assert sorted(images.train.names + images.test.names) == by_class()
    for position, name in enumerate(images.test.names):
        assert images.classes[images.test.labels[position]] == name.split("/")[0]
        with Image.open(folder / name) as file:
            np.testing.assert_array_equal(images.test.read([position])[0].permute(1, 2, 0), file)
    assert load_images(folder, 8).test.names == images.test.names


def test_split_folders_are_used_as_they_are(make_folder):
    names = ["unlabeled/x/a.png", *by_class("train/"), *by_class("test/", ["dog"], 3)]
    images = load_images(make_folder(*names), 16)
    assert (len(images.unlabeled), len(images.train)) == (1, 20)
    assert images.test.labels.tolist() == [1, 1, 1]


def test_a_class_may_be_called_train(make_folder):
    images = load_images(make_folder(*by_class(classes=["bus", "train"])), 16)
    assert images.classes == ("bus", "train")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([*by_class("train/"), *by_class("tset/")], 'Did you mean "test"'),
        ([*by_class("trian/"), *by_class("test/")], 'Did you mean "train"'),
        ([*by_class("Train/"), *by_class("Test/")], 'Did you mean "test"'),
        ([*by_class("training/"), *by_class("testing/")], 'Did you mean "test"'),
        (["unlabelled/a.png", *by_class("train/")], 'Did you mean "unlabeled"'),
        ([*by_class("train/"), *by_class("val/")], 'rename it "test"'),
        ([*by_class("train/"), "test/dogs/a.png"], 'Did you mean "dog"'),
        ([*by_class("train/"), "test/a.png"], "a.png has no class"),
        (by_class("test/"), "has no train/"),
        (by_class("train/", ["cat"]), "only one class"),
        (["loose.png", *by_class()], r"both images \(loose.png\) and folders"),
        (["eel/a.png", *by_class()], '"eel" needs at least 2'),
        ([".hidden.png"], "holds no images"),
    ],
)
def test_an_unclear_layout_is_refused(make_folder, names, message):
    with pytest.raises(InputError, match=message):
        load_images(make_folder(*names), 16)


def test_an_empty_split_is_refused(make_folder):
    folder = make_folder(*by_class("train/"))
    (folder / "test").mkdir()
    with pytest.raises(InputError, match="test holds no images"):
        load_images(folder, 16)


def test_linked_folders_are_followed_but_not_in_circles(make_folder):
    folder = make_folder("a/1.png", "a/2.png")
    (folder / "b").symlink_to(make_folder("3.png", "4.png", root="elsewhere"))
    assert load_images(folder, 16).classes == ("a", "b")
    (folder / "a" / "up").symlink_to(folder)
    with pytest.raises(InputError, match="Remove the link"):
        load_images(folder, 16)
