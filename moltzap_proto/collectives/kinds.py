"""The one place that decides an operation's kind: the `op` in its terms names it."""

from ..values import Op
from .all_gather import AllGather
from .base import BaseOperation
from .gather import Gather

KINDS: dict[Op, type[BaseOperation]] = {"gather": Gather, "all_gather": AllGather}
