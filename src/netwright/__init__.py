from netwright.compiler import compile
from netwright.domain import Disc
