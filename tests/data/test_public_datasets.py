import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from cat_sim.data import public_datasets
from cat_sim.data.public_datasets import DATASETS, load_dataset
from cat_sim.data.readers import read_dataset
from cat_sim.errors import InputError
from tests.data.forms import everything_in

FILE = "data.ecpe.rda"


@pytest.fixture
def cache(shared, tmp_path, monkeypatch):
    monkeypatch.delenv("CAT_SIM_DATA")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def origin(shared, tmp_path, monkeypatch):
    """A server on this machine that takes the place of the datasets' home."""
    folder = shutil.copytree(
        shared / "data" / "origin", tmp_path / "origin", copy_function=shutil.copyfile
    )
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(public_datasets, "ORIGIN", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", DATASETS)
def test_each_equals_its_tidy_copy(shared, name):
    (responses,) = (shared / "data" / name).glob("responses.*")
    dataset = load_dataset(name)
    assert everything_in(dataset) == everything_in(
        read_dataset(responses, responses.with_name("qmatrix.csv"))
    )
    items, concepts = dataset.qmatrix.needs.shape
    sizes = f"{len(dataset.students):,} students, {items} items, {concepts} concepts"
    assert DATASETS[name].description.endswith(sizes)


def test_a_download_is_kept_and_mended(cache, origin):
    assert load_dataset("ecpe").answers.correct.sum() == 58_465
    (cache / FILE).write_bytes(b"damaged")
    load_dataset("ecpe")
    (origin / FILE).write_bytes(b"no longer needed")
    assert load_dataset("ecpe").answers.correct.sum() == 58_465


def test_a_wrong_download_is_not_kept(cache, origin):
    (origin / FILE).write_bytes(b"<html>Please sign in</html>")
    with pytest.raises(InputError, match="checksum is wrong"):
        load_dataset("ecpe")
    assert not list(cache.iterdir())


def test_offline_the_error_says_where_to_put_the_file(cache, origin, monkeypatch):
    def hang_up(handler):
        handler.close_connection = True

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", hang_up)
    with pytest.raises(InputError, match=f"cannot download http.*{FILE}.*set CAT_SIM_DATA"):
        load_dataset("ecpe")


def test_the_users_folder_is_checked_and_never_written(cache, origin, tmp_path, monkeypatch):
    folder = tmp_path / "mine"
    folder.mkdir()
    monkeypatch.setenv("CAT_SIM_DATA", str(folder))
    load_dataset("ecpe")
    assert not list(folder.iterdir())
    (folder / FILE).write_bytes(b"damaged")
    with pytest.raises(InputError, match=f"{FILE} is damaged"):
        load_dataset("ecpe")


def test_a_misspelt_name():
    with pytest.raises(InputError, match="Did you mean 'fraction'"):
        load_dataset("fractoin")
