"""Faults in which a member or the router breaks the protocol on purpose."""

from .gaps import FalseGaps
from .keys import FalseKeys, StolenKey
from .marks import FalseMarks
from .member import DishonestMember
from .rejections import RejectedPosts
from .router import DishonestRouter

__all__ = [
    "DishonestMember",
    "DishonestRouter",
    "FalseGaps",
    "FalseKeys",
    "FalseMarks",
    "RejectedPosts",
    "StolenKey",
]
