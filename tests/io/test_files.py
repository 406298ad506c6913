import os
import subprocess
import sys
import threading

import pytest

from timedlearn._output import atomic_write, files

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        file.flush()
        assert path.read_bytes() == b"old"
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_errors_name_the_path_that_was_asked_for(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "model"):
        with pytest.raises(OSError, match="folder") as error, atomic_write(path):
            pass
        assert error.value.filename == str(path)


@posix_only
def test_links_and_modes_are_kept(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )


@posix_only
def test_a_pipe_is_written_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    with atomic_write(pipe) as file:
        file.write(b"new")
    reader.join()
    assert (received, pipe.is_fifo()) == ([b"new"], True)


def test_the_next_write_clears_what_a_killed_one_left_but_not_a_running_ones(tmp_path):
    path, other = tmp_path / "model", tmp_path / ".model.notes.tmp"
    other.touch()
    script = (
        "import os, runpy, sys\n"
        "with runpy.run_path(sys.argv[1])['atomic_write'](sys.argv[2]): os._exit(0)"
    )
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script, files.__file__, path], check=True)
        assert len(list(tmp_path.iterdir())) == 2
    with atomic_write(path) as slow:
        slow.write(b"slow")
        with atomic_write(path) as quick:
            quick.write(b"quick")
    assert (path.read_bytes(), set(tmp_path.iterdir())) == (b"slow", {path, other})
