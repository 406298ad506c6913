"""``timedlearn label``, in a real pseudo-terminal and from a pipe."""

import csv
import io
import os
import re
import select
import subprocess
import sys
from pathlib import Path

import pytest

NOTES = [f"{('apple pear', 'bolt nut')[n % 2]} number {n} \x1b[2J\x07\u202e" for n in range(40)]


@pytest.fixture
def notes(tmp_path):
    with open(tmp_path / "notes.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("note", "price"), *((n, f"${len(n)}.50") for n in NOTES)])
    return tmp_path / "notes.csv"


def answers(path="labels.csv"):
    with open(path, encoding="utf-8-sig") as file:
        return [(int(line["row"]), line["label"]) for line in csv.DictReader(file)]


@pytest.fixture
def typed(run, monkeypatch):
    """`typed(keys, options)` runs the command with these keys on its standard input."""

    def command(keys, options="notes.csv -o labels.csv", status=0):
        Path("keys").write_text(keys, "utf-8")
        with open("keys", "rb") as file:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(file, "utf-8"))
            return run(f"label {options}", status)

    return command


@pytest.mark.slow
def test_in_a_terminal_one_key_answers_and_a_kill_loses_nothing(notes, typed):
    pty = pytest.importorskip("pty")
    master, slave = pty.openpty()
    words = ["label", "notes.csv", "-o", "labels.csv", "--classes", "fruit,metal"]
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    process = subprocess.Popen([sys.executable, "-m", "timedlearn", *words], **ends)

    def row_after(keys, prompt=b"[q] quit"):
        os.write(master, keys)
        shown = b""
        while prompt not in shown:
            assert select.select([master], [], [], 60)[0], shown
            shown += os.read(master, 4096)
        assert not re.search("[\x1b\x07\u202e]", shown.decode())
        return [int(row) for row in re.findall(rb"Row (\d+) of 40", shown)]

    try:
        (first,), (second,), (third,) = row_after(b""), row_after(b"1"), row_after(b"?2")
        assert answers() == [(first, "fruit"), (second, "metal")]
        assert row_after(b"u") == [second]
        assert answers() == [(first, "fruit")]
        row_after(b"n", b"Name of the class: ")
        assert row_after(b"wood\n") != [second] != [third]
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(slave)
    assert answers() == [(first, "fruit"), (second, "wood")]
    assert "2 labelled" in typed("2q")
    assert [label for _, label in answers()] == ["fruit", "wood", "wood"]


def test_labels_stay_text_and_resume_as_they_were_typed(notes, typed):
    names = ["=1+1", "007", "NA", "Köln, alt", "1.10"]
    shown = typed("".join(f"n{name}\n" for name in names) + "nna\n")
    assert "$" in shown
    assert [label for _, label in answers()] == ["'=1+1", *names[1:], "NA"]
    assert "  ".join(f"[{n}] {name}" for n, name in enumerate(names, 1)) in typed("q")
    typed("u" * 9)
    assert answers() == []
    assert "0 labelled" in typed("q")


def test_skipped_rows_do_not_return_and_the_last_row_ends_it(notes, typed):
    shown = typed("ss" + "12" * 19 + "1q", "notes.csv -o labels.csv --classes a,b")
    assert sorted(map(int, re.findall(r"Row (\d+) of", shown))) == list(range(1, 41))
    assert "No row is left" in shown
    assert len(answers()) == 38


def test_labels_in_the_file_are_a_start_and_are_not_asked_again(typed):
    lines = [f"{n / 7},{n % 5 / 3},{'ab'[n % 2] * (n > 2)}" for n in range(12)]
    Path("some.csv").write_text("\n".join(["x,z,label", *lines]))
    assert "9 labelled" in typed("111", "some.csv -o labels.csv")
    assert sorted(answers()) == [(1, "a"), (2, "a"), (3, "a")]


def test_other_rows_and_other_files_are_refused(notes, typed, run):
    typed("nfruit\n")
    header, *lines = notes.read_text("utf-8").splitlines()
    notes.write_text("\n".join([header, *lines[::-1]]), "utf-8")
    typed("q", status=1)
    assert "has other cells there" in run.err
    Path("mine.csv").write_text("a,b\n1,2\n")
    typed("nfruit\n", "notes.csv -o mine.csv", status=1)
    assert Path("mine.csv").read_text() == "a,b\n1,2\n"
