"""`score`: each row sends its whitened score at the current estimate, quantised without bias, once.

Between rounds the coordinator takes a Newton step. docs/score.md gives the method.
"""

from bitlogit.schemes.first_look import Products
from bitlogit.schemes.moment import SignedRow
from bitlogit.schemes.scheme import Scheme
from bitlogit.schemes.score.estimator import estimate
from bitlogit.schemes.score.learning.query import PlanQuery
from bitlogit.schemes.score.messages import Scores
from bitlogit.schemes.score.prediction import predict
from bitlogit.schemes.score.summaries import ColumnRanges, Correction, Hessian, Lengths, Rises

SCHEME = Scheme(
    estimate,
    predict=predict,
    takes=frozenset(
        {
            "files",
            "reference",
            "quantiser",
            "average",
            "rows-per-message",
            "l2",
            "schema",
            "epsilon",
            "unknown-law",
        }
    ),
    queries=(Scores, SignedRow, PlanQuery, Products, ColumnRanges, Hessian, Lengths, Correction, Rises),
    revision=5,
)
