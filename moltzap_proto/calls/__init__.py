"""Everything that a host can ask of a machine. Each of these goes in a `Call` event.

A call is declared in one of these modules and nowhere else. Its class gives its arguments, the type
of its reply, the checks on its arguments, and the name under which it travels to a daemon. One
method of a machine's parts is marked `@serves` for it. CONTRIBUTING.md shows how to add one.
"""

from typing import TYPE_CHECKING

from . import connecting, directory, owning, reading, receiving, sending
from .base import BaseCall as BaseCall
from .base import OwnerCall as OwnerCall
from .base import PagedCall as PagedCall
from .base import WaitingCall as WaitingCall
from .connecting import *
from .directory import *
from .owning import *
from .reading import *
from .receiving import *
from .sending import *

if not TYPE_CHECKING:  # A type checker cannot work out this list, and follows the imports instead.
    _MODULES = connecting, directory, owning, reading, receiving, sending
    __all__ = [name for module in _MODULES for name in module.__all__]
