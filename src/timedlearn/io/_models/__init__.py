"""Saved models: our own format, and LibOPF's."""

from timedlearn.io._models.files import is_model_file, load, save
from timedlearn.io._models.libopf import save_libopf

__all__ = ["is_model_file", "load", "save", "save_libopf"]
