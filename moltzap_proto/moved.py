"""Keeps pickles readable after the module that defined their class has moved.

A pickle names each class by its module. Most modules that once defined a public class still import
it. The modules below are gone, so their old names are made to lead to their new homes.
"""

import sys

from .forms import fields, form
from .values import turns

sys.modules.update(
    {
        "moltzap_proto.collectives.fields": fields,
        "moltzap_proto.collectives.forms": form,
        "moltzap_proto.presentation.values": turns,
    }
)
