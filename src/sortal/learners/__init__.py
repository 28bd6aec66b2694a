"""Matrix and targets to a fitted head. A new learner is one file and one line here."""

from sortal.learners.base import Head, Learner, LinearHead
from sortal.learners.naive_bayes import Complement, CountsHead, Multinomial
from sortal.learners.nbsvm import NbSvm
from sortal.learners.svm import Svm

_ALL: tuple[type[Learner], ...] = (
    Svm,
    NbSvm,
    Multinomial,
    Complement,
)
LEARNERS = {learner.name: learner for learner in _ALL}
HEADS: tuple[type[Head], ...] = (
    LinearHead,
    CountsHead,
)
