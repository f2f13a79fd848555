from ._normalize import normalize as normalize
from ._tfidf import tfidf as tfidf
