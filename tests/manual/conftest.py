from pathlib import Path

import pytest

from tests.support import class_folders


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def photos(here):
    """`photos/`, with 20 cats and 20 dogs, and `list.csv`, which names them."""
    rows = ["path,label,age,site"]
    for n, path in enumerate(sorted(class_folders(Path("photos"), each=20).glob("*/*"))):
        rows.append(f"{path},{path.parent.name},{n},{'AB'[n % 2]}")
    Path("list.csv").write_text("\n".join(rows))
    return here / "photos"


@pytest.fixture
def model():
    """A classifier of two classes, for images of any size."""
    import keras

    layers = keras.layers
    model = keras.Sequential([layers.GlobalAveragePooling2D(), layers.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    return model
