"""The values that hosts send and receive. Names are snake case in Python and camel case in JSON.

They depend on little else in the core, so every layer may use them. The modules here sort them by
subject, and the rest of the core imports them all from this package.
"""

from .base import *
from .collectives import *
from .directory import *
from .firewall import *
from .items import *
from .messages import *
from .sends import *
from .status import *
from .turns import *
