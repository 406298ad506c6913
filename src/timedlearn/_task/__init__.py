"""Labels and weights, splits, metrics, decisions and calibration."""

from timedlearn._task._native import _copies as copies
from timedlearn._task.calibration import Calibration, calibrate, calibrate_pairs, softmax
from timedlearn._task.classifier import AnyLabelsMixin
from timedlearn._task.cv import check_cv, choose_splitter
from timedlearn._task.decision import Rule
from timedlearn._task.drift import lasting_share, stale_columns
from timedlearn._task.intervals import Interval, beats_baseline, interval
from timedlearn._task.metrics import COUNTED, HeldOut, counted_score, measures, safe_log
from timedlearn._task.repeats import Merged, first_copies, hash_rows, merge_copies, merge_hashed
from timedlearn._task.scoring import Scorer, check_scoring, metric_of, score_model
from timedlearn._task.split import N_FOLDS, Fold, Split
from timedlearn._task.splitters import Splitter
from timedlearn._task.stratified import (
    Shuffle,
    deal,
    hold_out,
    rank_within_group,
    shuffled,
    split_rows,
    stratified_order,
)
from timedlearn._task.target import Target, capped_weights, class_shares, read_target

__all__ = [
    "COUNTED",
    "N_FOLDS",
    "AnyLabelsMixin",
    "Calibration",
    "Fold",
    "HeldOut",
    "Interval",
    "Merged",
    "Rule",
    "Scorer",
    "Shuffle",
    "Split",
    "Splitter",
    "Target",
    "beats_baseline",
    "calibrate",
    "calibrate_pairs",
    "capped_weights",
    "check_cv",
    "check_scoring",
    "choose_splitter",
    "class_shares",
    "copies",
    "counted_score",
    "deal",
    "first_copies",
    "hash_rows",
    "hold_out",
    "interval",
    "lasting_share",
    "measures",
    "merge_copies",
    "merge_hashed",
    "metric_of",
    "rank_within_group",
    "read_target",
    "safe_log",
    "score_model",
    "shuffled",
    "softmax",
    "split_rows",
    "stale_columns",
    "stratified_order",
]
