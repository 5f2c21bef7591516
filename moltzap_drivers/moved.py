"""Keeps pickles readable after the module that defined their class has moved.

It does for the drivers what `moltzap_proto.moved` does for the core.
"""

import sys

from .models import chat
from .profiles import policies
from .stores import key_values

sys.modules.update(
    {
        "moltzap_drivers.key_values": key_values,
        "moltzap_drivers.model": chat,
        "moltzap_drivers.policies": policies,
    }
)
