"""Data sets by name. Downloads come from a stand-in server on the loopback interface."""

import bz2
import functools
import gzip
import hashlib
import http.server
import socket
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import _covtype, load_digits

from timedlearn import read_dataset
from timedlearn.io._data import named

pytestmark = pytest.mark.filterwarnings("ignore:Retry downloading")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Serve two rows for each file of each set, into an empty cache."""
    folder, requests = tmp_path / "site", []
    for name, (features, parts) in named.DOWNLOADS.items():
        monkeypatch.setitem(
            named.DOWNLOADS, name, named._Download(features, dict.fromkeys(parts, 2))
        )
        for number, part in enumerate(parts):
            rows = f"1 1:{number}.5\n-1 2:7\n".encode()
            (folder / part).parent.mkdir(parents=True, exist_ok=True)
            (folder / part).write_bytes(bz2.compress(rows) if part.endswith(".bz2") else rows)
    covertype = gzip.compress("".join(f"{'3,' * 54}{label}\n" for label in (5, 2)).encode())
    (folder / "covtype").write_bytes(covertype)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        archive = _covtype.ARCHIVE._replace(
            url=f"{url}/covtype", checksum=hashlib.sha256(covertype).hexdigest()
        )
        monkeypatch.setattr(_covtype, "ARCHIVE", archive)
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        monkeypatch.setenv("TIMEDLEARN_MIRROR", url)
        monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def stop():
            server.shutdown()
            server.server_close()

        yield SimpleNamespace(folder=folder, requests=requests, stop=stop, cache=tmp_path / "cache")
        stop()


def test_the_parts_add_up_to_the_papers_sizes():
    sizes = {name: (sum(parts.values()), width) for name, (width, parts) in named.DOWNLOADS.items()}
    assert sizes == {
        "cod-rna": (488_565, 8),
        "connect-4": (67_557, 126),
        "ijcnn1": (141_691, 22),
        "sensit": (98_528, 100),
    }


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("Cod-RNA", (6, 8)),
        ("connect4", (2, 126)),
        ("covertype", (2, 54)),
        ("ijcnn", (4, 22)),
        ("sensit", (4, 100)),
    ],
)
def test_a_set_is_downloaded_once(name, shape, site, capsys):
    X, y = read_dataset(name)
    assert (X.shape, len(site.requests), len(set(y))) == (shape, shape[0] // 2, 2)
    assert "Downloading" in capsys.readouterr().err
    site.stop()
    np.testing.assert_array_equal(read_dataset(name)[0], X)
    assert not capsys.readouterr().err
    assert socket.getdefaulttimeout() is None


@pytest.mark.parametrize("name", ["connect-4", "covertype"])
def test_offline_says_what_to_do(name, site):
    site.stop()
    with pytest.raises(OSError, match="offline") as error:
        read_dataset(name)
    assert str(site.cache) in str(error.value)


def test_a_file_saved_by_hand_is_used(site):
    site.stop()
    folder = site.cache / "timedlearn" / "connect-4"
    folder.mkdir(parents=True)
    (folder / "connect-4").write_text("1 1:1\n")
    with pytest.raises(ValueError, match="Delete the file"):
        read_dataset("connect-4")
    (folder / "connect-4").write_text("1 1:1\n0 126:1\n")
    assert read_dataset("connect-4")[1].tolist() == [1, 0]


@pytest.mark.parametrize("content", ["<html>Please sign in</html>", "1 1:1\n"])
def test_a_wrong_download_is_not_kept(content, site):
    served = site.folder / "multiclass" / "connect-4"
    right = served.read_text()
    served.write_text(content)
    with pytest.raises(OSError, match="not the expected data"):
        read_dataset("connect-4")
    served.write_text(right)
    assert len(read_dataset("connect-4")[1]) == 2


def test_bundled_sets_and_files_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for ours, theirs in zip(read_dataset("digits"), load_digits(return_X_y=True), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert [read_dataset(name)[0].shape[1] for name in named.BUNDLED] == [64, 4, 13, 30]
    (tmp_path / "iris").write_text("a,b\n1,x\n")
    assert read_dataset("iris")[1].tolist() == ["x"]
    with pytest.raises(FileNotFoundError, match="known by name are digits"):
        read_dataset("digts")
