"""`score`: each row sends its whitened score at the current estimate, quantised without bias, once.

Between rounds the coordinator takes a Newton step. docs/score.md gives the method.
"""

from bitlogit.schemes.scheme import Scheme
from bitlogit.schemes.score.estimator import estimate
from bitlogit.schemes.score.messages import encoder
from bitlogit.schemes.score.prediction import predict
from bitlogit.schemes.score.site_summary import summarise

SCHEME = Scheme(
    estimate,
    encoder,
    summarise,
    predict,
    takes=frozenset({"files", "reference", "quantiser", "average", "rows-per-message", "l2"}),
)
