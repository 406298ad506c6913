"""Teach the digits with 150 labels, and find the one that was given wrongly."""

from sklearn.datasets import load_digits

from timedlearn import Labeler

X, truth = load_digits(return_X_y=True)
labeler, labels = Labeler(X, random_state=0), [None] * len(X)
for batch in range(1, 16):
    for row in labeler.suggest(10):
        labels[row] = truth[row]  # here a person would look at the row
    labeler.update(labels)
    if batch % 5 == 0:
        print(f"{10 * batch} labels: {(labeler.predict() == truth).mean():.1%} of all rows right")

labels[0] = 7  # it is a 0
print("Look again at rows", labeler.update(labels).suspects(3))
