"""Data files, data sets by name, saved models, and interchange with LibOPF."""

from timedlearn._columns.encoder import TableEncoder
from timedlearn._columns.messages import DataWarning
from timedlearn.io._libopf import libopf_accuracy, libopf_scorer
from timedlearn.io._models import load, save, save_libopf
from timedlearn.io._read import read_dataset
from timedlearn.io._write import write_dataset

__all__ = [
    "DataWarning",
    "TableEncoder",
    "libopf_accuracy",
    "libopf_scorer",
    "load",
    "read_dataset",
    "save",
    "save_libopf",
    "write_dataset",
]
