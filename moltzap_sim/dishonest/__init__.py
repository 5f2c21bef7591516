"""Faults in which a member or the router breaks the protocol on purpose."""

from .marks import FalseMarks
from .member import DishonestMember
from .rejections import RejectedPosts
from .router import DishonestRouter

__all__ = ["DishonestMember", "DishonestRouter", "FalseMarks", "RejectedPosts"]
