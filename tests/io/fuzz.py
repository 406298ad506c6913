"""Fuzz the readers and the model loader: ``python -m tests.io.fuzz --seconds 60 --seed 0``.

Each case is a valid file with a few random changes, and depends only on the seed and its number.
Models are resealed after the change, so that the checksum does not shield the code behind it. A
reader may raise only a ValueError that names the file. A model that loads must then predict, or
raise ValueError. After a crash or a hang, the input is the file that the run names as it starts.
"""

import argparse
import faulthandler
import gzip
import io
import itertools
import json
import random
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import timedlearn as tl
from timedlearn.io import TableEncoder, read_table, save_libopf, write_dataset
from timedlearn.io._models import archive as _archive

TEXTS = [
    'Title\n\nid;größe;kind\n1;5,1;a\n2;1.234,5;"b;c"\n;;\n3;;a\n'.encode("cp1252"),
    "a\tb\tclass\r\n1\t$5\tx\r\n2\t$7.5\ty\r\n".encode("utf-16"),
    b"0 0 1.5 2\n1 1 2.5 3\n2 0 0.5 1\n",
    b"@relation r\n@attribute a integer [0, 9]\n@attribute 'b c' {x, 'y z'}\n@attribute k {0,1}\n"
    b"@inputs a, 'b c'\n@outputs k\n@data\n1, x, 0\n<null>,'y z',1 % c\n{0 2, 1 \"y z\"}\n",
    b'{"data": [{"id": 0, "label": 0, "features": [1.5, 2]}, {"label": 1, "features": [0, null]}]}',
    gzip.compress(b"# c\n+1 qid:1 0:1 3:2.5\n-1 2:1e-3 # d\n", mtime=0),
]
TOKENS = [
    *(bytes([byte]) for byte in b"\n\r\t ,;:\"'{}[]%#@?\\-+.e0\0\xff|="),
    *(b"nan", b"inf", b"1e999", b"9" * 20, b"9" * 5000, b"-1", b"True", b"\n\n", b"\xef\xbb\xbf"),
    *(b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\0\0", "٣²\u2028".encode(), b"@data\n", b"sep=;\n"),
]
VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**70, 0.5, "", "precomputed", "brute", [], [[]], [0, 1]]
VALUES += [{"dict": {}}, {"tuple": []}, {"float": "nan"}, {"objects": [1, "a"]}, {"array": "0.npy"}]


class Fuzzer:
    def __init__(self, folder):
        self.path = Path(folder) / "case"
        rng = np.random.default_rng(0)
        self.X, y = rng.integers(0, 9, (40, 2)) / 2, np.arange(40) % 3 + 1
        self.files = TEXTS + [
            self.written(write_dataset, self.path, self.X[:5], y[:5], format=format)
            for format in ("csv", "arff", "libsvm", "libopf", "libopf-text", "npz")
        ]
        self.path.write_bytes(self.files[len(TEXTS)])
        self.training = read_table(self.path)
        timed = {"time_limit": None, "max_iter": 2, "random_state": np.random.RandomState(0)}
        ours = [
            tl.OPFClassifier(),
            tl.KNNClassifier((1, 3), weights="distance"),
            make_pipeline(TableEncoder(), tl.TimedLearner(**timed)),
            tl.PairwiseClassifier(aggregation="competence"),
            tl.PairwiseClassifier(tl.OPFClassifier(), aggregation="templates"),
            tl.NearestMatrixClassifier(random_state=0),
        ]
        foreign = [
            SVC(),
            KNeighborsClassifier(),
            RandomForestClassifier(2, random_state=0),
            HistGradientBoostingClassifier(max_iter=1, min_samples_leaf=2),
        ]
        self.models = [self.written(tl.save, model.fit(self.X, y), self.path) for model in ours]
        self.foreign = [self.written(tl.save, model.fit(self.X, y), self.path) for model in foreign]
        self.libopf = self.written(save_libopf, ours[0], self.path)

    def written(self, write, *args, **options):
        write(*args, **options)
        return self.path.read_bytes()

    def run(self, seed, number):
        """Run one case, and return whether its file was accepted."""
        rng = random.Random(f"{seed}/{number}")
        case = rng.choices(
            [self.data_file, self.model, self.foreign_model, self.model_bytes], [12, 6, 1, 1]
        )[0]
        with warnings.catch_warnings(action="ignore"):
            return case(rng)

    def data_file(self, rng):
        self.path.write_bytes(mutated(rng, rng.choice(self.files)))
        like = rng.choice([None, None, self.training])
        try:
            table = read_table(self.path, like=like, labels=like is None, max_bytes=2**22)
        except ValueError as error:
            assert str(self.path) in str(error), "the message does not name the file"
            return False
        assert len(table.X) and (like or len(table.y) == len(table.X))
        assert not np.isinf(table.X.select_dtypes("number").to_numpy(float)).any()
        assert not pd.isna(table.y).any()
        return True

    def model(self, rng):
        manifest, members = _archive.read_archive("", rng.choice(self.models))
        if rng.random() < 0.5:
            change_json(rng, manifest["model"])
        else:
            change_array(rng, members)
        _archive.write_archive(self.path, manifest, members)
        return self.use(ValueError)

    def foreign_model(self, rng):
        manifest, members = _archive.read_archive("", rng.choice(self.foreign))
        inner = _archive.stored_members(members["0.skops"])
        if rng.random() < 0.4:
            schema = json.loads(inner["schema.json"])
            numbers = [
                n for n, key in places(schema) if key == "is_json" and n["content"].isdigit()
            ]
            rng.choice(numbers)["content"] = rng.choice(["0", "1", "-1", "7", "1000000"])
            inner["schema.json"] = json.dumps(schema)
        else:
            change_array(rng, inner)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, member in inner.items():
                archive.writestr(name, member)
        _archive.write_archive(self.path, manifest, {"0.skops": content.getvalue()})
        return self.use(Exception)  # scikit-learn may fail as it likes, short of a crash

    def model_bytes(self, rng):
        self.path.write_bytes(mutated(rng, rng.choice([self.libopf, self.models[0]])))
        return self.use(ValueError)

    def use(self, allowed):
        try:
            model = tl.load(self.path)
        except ValueError:
            return False
        try:
            if hasattr(model, "predict"):
                assert len(model.predict(self.X)) == len(self.X)
            if hasattr(model, "predict_proba"):
                model.predict_proba(self.X)
            if hasattr(model, "partial_fit"):
                model.partial_fit(self.X[:2], model.classes_[[0, -1]])
        except allowed:
            pass
        return True


def mutated(rng, data):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        token, other = rng.choice(TOKENS), rng.randrange(len(data) + 1)
        end, new = rng.choice(
            [
                (start, token),
                (start + len(token), token),
                (start + 1, rng.randbytes(1)),
                (start + rng.randrange(12), b""),
                (start, data[other : other + rng.randrange(40)]),
                (len(data), b""),
            ]
        )
        data = data[:start] + new + data[end:]
    return data


def places(node):
    """Yield (container, key) for every value in a JSON tree."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def change_json(rng, tree):
    everywhere = list(places(tree))
    (node, key), (other, other_key) = rng.choices(everywhere, k=2)
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = json.loads(json.dumps(rng.choice([*VALUES, *[other[other_key]] * 6])))


def change_array(rng, members):
    name = rng.choice([name for name in members if name.endswith(".npy")])
    array = np.load(io.BytesIO(members[name]))
    field = array[rng.choice(array.dtype.names)] if array.dtype.names else array
    if field.size and field.dtype.kind in "iuf" and rng.random() < 0.6:
        extreme = rng.choice([-1, 0, 1, 3, len(field.flat), 2**31 - 1, np.nan, np.inf, 1e300])
        field.flat[rng.randrange(field.size)] = np.array(extreme).astype(field.dtype)
    else:
        array = np.atleast_1d(array)
        forms = [array[1:], array[:0], array[::-1], array.T, array[None], array.repeat(2, -1)]
        if array.dtype.kind in "iuf":
            forms += [array.astype(kind) for kind in ("?", "i1", "u8", "f2", ">f8", "c8", "U3")]
        array = rng.choice(forms)
    content = io.BytesIO()
    np.save(content, array)
    members[name] = content.getvalue()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of processor time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, help="run only this one")
    args = parser.parse_args()
    faulthandler.enable()
    faulthandler.register(signal.SIGVTALRM, chain=True)  # a case that hangs ends the run
    failures, accepted = {}, 0
    with tempfile.TemporaryDirectory() as folder:
        fuzzer = Fuzzer(folder)
        print(f"Each case is written to {fuzzer.path}", flush=True)
        end = time.process_time() + args.seconds
        for count, number in enumerate(itertools.count(args.case or 0), 1):
            signal.setitimer(signal.ITIMER_VIRTUAL, 10)
            try:
                accepted += fuzzer.run(args.seed, number)
            except Exception as error:
                origin = traceback.extract_tb((error.__context__ or error).__traceback__)[-1]
                if failures.setdefault((origin.filename, origin.lineno), number) == number:
                    print(f"Case {number} fails:\n{traceback.format_exc(-3)}", flush=True)
            if args.case is not None or time.process_time() > end:
                print(f"{count:,} cases, {accepted:,} accepted, {len(failures)} kinds of failure")
                return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
