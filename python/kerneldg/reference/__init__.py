"""The equations of Multidomain Discriminant Analysis as literal numpy loops.

Use this package to check another implementation, or to read beside the paper. It is slow on
purpose, computes in float64 only, and shares no code with the rest of kerneldg.

==========================  =======================================
Paper                       Function
==========================  =======================================
Equation 13                 :func:`class_conditional_embedding`
Equation 14                 :func:`class_representation`
Equation 8, G               :func:`average_domain_discrepancy`
Equation 10, F              :func:`average_class_discrepancy`
Equation 11, P              :func:`between_class_scatter`
Equation 12, Q              :func:`within_class_scatter`
Equation 17, Algorithm 1    :func:`mda`
==========================  =======================================

References
----------
S. Hu, K. Zhang, Z. Chen and L. Chan, "Domain Generalization via Multidomain Discriminant
Analysis", UAI 2019.
"""

from ._kernels import center_batch, center_gram, gram, median_bandwidth, nearest_neighbor
from ._mda import (
    MDASolution,
    ScatterMatrices,
    average_class_discrepancy,
    average_domain_discrepancy,
    between_class_scatter,
    class_conditional_embedding,
    class_representation,
    mda,
    scatter_matrices,
    within_class_scatter,
)

__all__ = [
    "MDASolution",
    "ScatterMatrices",
    "average_class_discrepancy",
    "average_domain_discrepancy",
    "between_class_scatter",
    "center_batch",
    "center_gram",
    "class_conditional_embedding",
    "class_representation",
    "gram",
    "mda",
    "median_bandwidth",
    "nearest_neighbor",
    "scatter_matrices",
    "within_class_scatter",
]
