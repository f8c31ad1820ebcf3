from islay.base.transformer import FormulaTransformer as FormulaTransformer
from islay.catalog import load as load
from islay.data.files import read_table as read_table
from islay.discriminant.estimators import LDA as LDA
from islay.discriminant.estimators import QDA as QDA
from islay.errors import ConvergenceWarning as ConvergenceWarning
from islay.errors import DataError as DataError
from islay.errors import FormulaError as FormulaError
from islay.errors import InputTypeError as InputTypeError
from islay.errors import IslayError as IslayError
from islay.errors import IslayWarning as IslayWarning
from islay.errors import ModelFileError as ModelFileError
from islay.errors import NotSeparableError as NotSeparableError
from islay.errors import OptionError as OptionError
from islay.errors import SeparationWarning as SeparationWarning
from islay.errors import WriteError as WriteError
from islay.linear.anova import anova as anova
from islay.linear.logistic import LogisticRegression as LogisticRegression
from islay.linear.regression import LinearRegression as LinearRegression
from islay.neighbors.estimators import KNNClassifier as KNNClassifier
from islay.neighbors.estimators import KNNRegressor as KNNRegressor
from islay.svm.kernel_machines import SVMClassifier as SVMClassifier
from islay.svm.kernel_machines import SVMRegressor as SVMRegressor
from islay.svm.margin_classifiers import MaximalMarginClassifier as MaximalMarginClassifier
from islay.svm.margin_classifiers import SupportVectorClassifier as SupportVectorClassifier

__version__: str
