"""The deadline, the driver, threads, and what an estimator can do."""

from timedlearn._runtime import deadline, threads, warm_start
from timedlearn._runtime._native import _gather as gather
from timedlearn._runtime._native import _order as order
from timedlearn._runtime._native import _simd as simd
from timedlearn._runtime.arrays import Floats, Ids, Matrix
from timedlearn._runtime.capabilities import (
    Capabilities,
    capabilities_of,
    last_step,
    overrides,
    weight_keyword,
)
from timedlearn._runtime.cost import Cost, largest
from timedlearn._runtime.deadline import (
    Cancelled,
    Deadline,
    DeadlineExceeded,
    DeadlineWarning,
    Timer,
    attempt,
    checkpoint,
    is_cancelled,
    now,
    scope_end,
    unhurried,
)
from timedlearn._runtime.driver import STOP_REASONS, Finished, Learner, Step, drive, reserve
from timedlearn._runtime.fitting import adopt, draft_of, drafting, fit_weighted, seeded, weights_if
from timedlearn._runtime.pauses import pauses_shortened
from timedlearn._runtime.progress import progress
from timedlearn._runtime.small_arrays import joined, mapped, pieces, take
from timedlearn._runtime.threads import (
    Job,
    default_threads,
    map_on_threads,
    run,
    runtime_info,
    solo,
    thread_count,
)

__all__ = [
    "STOP_REASONS",
    "Cancelled",
    "Capabilities",
    "Cost",
    "Deadline",
    "DeadlineExceeded",
    "DeadlineWarning",
    "Finished",
    "Floats",
    "Ids",
    "Job",
    "Learner",
    "Matrix",
    "Step",
    "Timer",
    "adopt",
    "attempt",
    "capabilities_of",
    "checkpoint",
    "deadline",
    "default_threads",
    "draft_of",
    "drafting",
    "drive",
    "fit_weighted",
    "gather",
    "is_cancelled",
    "joined",
    "largest",
    "last_step",
    "map_on_threads",
    "mapped",
    "now",
    "order",
    "overrides",
    "pauses_shortened",
    "pieces",
    "progress",
    "reserve",
    "run",
    "runtime_info",
    "scope_end",
    "seeded",
    "simd",
    "solo",
    "take",
    "thread_count",
    "threads",
    "unhurried",
    "warm_start",
    "weight_keyword",
    "weights_if",
]
