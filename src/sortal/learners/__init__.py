"""A learner fits a head to a matrix. A new learner is one file and one line here."""

from sortal.learners.base import Head, Learner, LinearHead
from sortal.learners.centroids import CentroidHead
from sortal.learners.finetune.settings import Finetune
from sortal.learners.gaussian import Gaussian, GaussianHead
from sortal.learners.logistic import Logistic
from sortal.learners.mlp.learner import Mlp
from sortal.learners.mlp.network import MlpHead
from sortal.learners.naive_bayes import Complement, CountsHead, Multinomial
from sortal.learners.perceptron import Perceptron
from sortal.learners.sgd import Sgd
from sortal.learners.svm import NbSvm, Svm
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.learner import LabelTree

_ALL: tuple[type[Learner], ...] = (
    Svm,
    NbSvm,
    Multinomial,
    Complement,
    Gaussian,
    Logistic,
    Sgd,
    Perceptron,
    Mlp,
    LabelTree,
)
LEARNERS = {learner.name: learner for learner in _ALL}
# Finetune reads the text itself, so it is not among those that go with any features.
EVERY_LEARNER: dict[str, type[Learner | Finetune]] = {**LEARNERS, Finetune.name: Finetune}
HEADS: tuple[type[Head], ...] = (
    LinearHead,
    CountsHead,
    GaussianHead,
    MlpHead,
    TreeHead,
    CentroidHead,
)
