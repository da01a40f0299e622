# The public names. Each line registers one: for `import kerneldg`, for type checkers, for saved
# files and, if it is a classifier, for `--method`.
from . import datasets as datasets
from . import plot as plot
from . import reference as reference
from ._base.arrays import ScatterMatrices as ScatterMatrices
from ._base.arrays import center_gram as center_gram
from ._base.arrays import gram as gram
from ._base.arrays import median_bandwidth as median_bandwidth
from ._base.arrays import scatter_matrices as scatter_matrices
from ._base.arrays import show_config as show_config
from ._base.checks import DomainWarning as DomainWarning
from ._base.checks import ShiftWarning as ShiftWarning
from ._base.result_table import ResultTable as ResultTable
from ._compare.compare import compare as compare
from ._compare.comparison import Comparison as Comparison
from ._compare.comparison import Difference as Difference
from ._compare.deployed.linear import PooledLogisticClassifier as PooledLogisticClassifier
from ._compare.deployed.linear import PooledRidgeRegressor as PooledRidgeRegressor
from ._compare.deployed.svm import PooledSVMClassifier as PooledSVMClassifier
from ._compare.new_site import SiteInterval as SiteInterval
from ._diagnostics.bounds import RiskBounds as RiskBounds
from ._diagnostics.bounds import risk_bounds as risk_bounds
from ._diagnostics.counts import count_table as count_table
from ._diagnostics.distances import distributional_variance as distributional_variance
from ._diagnostics.distances import domain_mmd as domain_mmd
from ._diagnostics.scatter import scatter_measures as scatter_measures
from ._diagnostics.shift_report import shift_report as shift_report
from ._ensemble.auto import AutoClassifier as AutoClassifier
from ._ensemble.auto_regressor import AutoRegressor as AutoRegressor
from ._estimators.ccsa import CCSA as CCSA
from ._estimators.front import predictor as predictor
from ._estimators.preprocessing.arcsinh import ArcsinhTransformer as ArcsinhTransformer
from ._estimators.preprocessing.domain_scaler import DomainScaler as DomainScaler
from ._estimators.preprocessing.gene_encoder import GeneEncoder as GeneEncoder
from ._estimators.preprocessing.table_encoder import TableEncoder as TableEncoder
from ._estimators.projection.cidg import CIDG as CIDG
from ._estimators.projection.dica import DICA as DICA
from ._estimators.projection.dica import UDICA as UDICA
from ._estimators.projection.kfd import KFD as KFD
from ._estimators.projection.mda import MDA as MDA
from ._estimators.projection.sca import SCA as SCA
from ._estimators.projection.stationary import StationaryCA as StationaryCA
from ._estimators.svm.exemplar_svm import LowRankExemplarSVM as LowRankExemplarSVM
from ._estimators.svm.marginal_transfer import (
    MarginalTransferClassifier as MarginalTransferClassifier,
)
from ._estimators.svm.multiple_kernel import MultipleKernelClassifier as MultipleKernelClassifier
from ._estimators.trust import novelty as novelty
from ._estimators.trust import predict_interval as predict_interval
from ._estimators.trust import predict_set as predict_set
from ._io.model.files import load as load
from ._io.model.files import load_metadata as load_metadata
from ._io.model.files import save as save
from ._io.onnx.export import to_onnx as to_onnx
from ._model.predictor import Predictor as Predictor
from ._selection.domain_scorer import domain_scorer as domain_scorer
from ._selection.mdacv import MDACV as MDACV
from ._selection.search import ProjectionCV as ProjectionCV
from ._verify.verification import Verification as Verification
from ._verify.verification import verify as verify

__version__: str
