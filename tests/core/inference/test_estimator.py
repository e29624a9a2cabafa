"""The estimator under scikit-learn's own checks and tools."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests import toys
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.sheet import as_text
from zerodiff_core.errors import InputError
from zerodiff_core.estimator import ZeroShotClassifier

pytestmark = pytest.mark.slow
FEATURES, CLASSES = toys.frames(toys.dataset(noise=0.4))
X, Y = FEATURES.iloc[:, 1:].to_numpy(), FEATURES["label"]


class Described(ZeroShotClassifier):
    """The checks make up their own labels, and bring no table of classes. With one, none has to be left out."""

    def _table(self, y):
        names = sorted(set(map(as_text, y.tolist())))
        return ClassTable(pd.DataFrame(np.eye(len(names)), pd.Index(names, name="name")).add_prefix("is "))


@parametrize_with_checks([Described(method="closed_form", folds=1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_sparse_rows_give_the_dense_answers():
    model = ZeroShotClassifier(CLASSES, method="eszsl", folds=1).fit(scipy.sparse.csr_array(X), Y)
    assert np.array_equal(model.predict(scipy.sparse.coo_matrix(X)), model.fit(X, Y).predict(X))


def test_among_the_seen_classes_it_has_a_log_loss():
    model = ZeroShotClassifier(CLASSES, method="eszsl", folds=1, among="seen")
    assert (
        cross_val_score(model, X, Y, cv=2, scoring="neg_log_loss", error_score="raise").min() > -np.log(toys.SEEN) / 2
    )


def test_what_it_cannot_do_gets_its_reason():
    model = ZeroShotClassifier(CLASSES, method="eszsl", folds=1)
    with pytest.raises(InputError, match="takes no sample_weight"):
        model.fit(X, Y, sample_weight=np.ones(len(X)))
    with pytest.raises(InputError, match="cross_val_predict numbers y"):
        cross_val_predict(model, X, Y, method="predict_proba")
