"""Rerun the study of Saito et al. (2015), and print the tables of docs/paper-rerun.md.

    python -m bench.rerun_paper FOLDER

FOLDER gets a results file and a report for each part of the study. A run that was stopped resumes.
"""

import argparse
from pathlib import Path

import numpy as np

from bench.support import PAPER_SETS
from tests.support import shared_folder
from timedlearn import compare

PRESETS = ("opf", "knn", "lsvm", "ksvm")

#: For each time limit, the selections and the number of repeats.
PARTS = {1: (("errors", "random"), 8), 5: (("errors",), 6)}


def load(name):
    with np.load(shared_folder() / "data" / "tables" / f"{name}.npz") as file:
        return file["X"].astype(np.float32), file["y"]


def rerun(datasets, limit, folder):
    selections, n_repeats = PARTS[limit]
    return compare(
        PRESETS,
        datasets,
        time_limits=limit,
        n_repeats=n_repeats,
        selections=selections,
        max_test_size=10_000,
        random_state=0,
        results_file=folder / f"{limit}s.jsonl",
        n_jobs=-1,
    )


def score_cells(comparison):
    """Bold marks the first in rank and those that the tests cannot tell from it."""
    for row in comparison.summary().set_index("estimator").loc[list(PRESETS)].itertuples():
        score = f"{row.score_mean:.3f} ± {row.score_std:.3f}"
        yield f"{f'**{score}**' if row.leader else score} ({row.n_train_mean:,.0f})"


def gain_cells(comparison):
    """Errors minus random selection. Bold marks a difference that the sign test confirms."""
    for preset in PRESETS:
        pair = comparison.subset(estimators=preset)
        errors, random = pair.scores().mean()
        gain = f"{errors - random:+.3f}"
        yield gain if pair.recommendation().tied_with else f"**{gain}**"


def correlation_cells(comparison):
    """The greatest correlation between the training sets of two repeats."""
    for preset in PRESETS:
        coefficients = comparison.correlation(preset).to_numpy()
        yield f"{coefficients[np.triu_indices(len(coefficients), 1)].max():.2f}"


def print_table(title, comparison, cells):
    print(f"\n{title}\n")
    rows = [[name, *cells(comparison.subset(datasets=name))] for name in comparison.datasets]
    for row in [["Data", *PRESETS], ["---"] * 5, *rows]:
        print(f"| {' | '.join(row)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    datasets = {name: load(name) for name in PAPER_SETS}
    comparisons = {limit: rerun(datasets, limit, folder) for limit in PARTS}
    for limit, comparison in comparisons.items():
        comparison.report(folder / f"{limit}s.html")
        for selection in PARTS[limit][0]:
            part = comparison.subset(selections=selection)
            print_table(f"{limit} s, {selection}", part, score_cells)
            mean_ranks = part.ranks().mean().to_dict()
            print(f"\nMean ranks {mean_ranks}, Friedman's p = {part.friedman().pvalue:.3f}")
        if "random" in PARTS[limit][0]:
            print_table(f"{limit} s, errors minus random", comparison, gain_cells)
        from_errors = comparison.subset(selections="errors")
        print_table(f"{limit} s, greatest correlation", from_errors, correlation_cells)
        print(comparison.trials.status.value_counts().to_dict())


if __name__ == "__main__":
    main()
