"""Faults in which a member or the router breaks the protocol on purpose."""

from .gaps import FalseGaps
from .marks import FalseMarks
from .member import DishonestMember
from .rejections import RejectedPosts
from .router import DishonestRouter

__all__ = ["DishonestMember", "DishonestRouter", "FalseGaps", "FalseMarks", "RejectedPosts"]
