"""Keeps pickles readable after the module that defined their class has moved.

A pickle names each class and function by its module. Most modules that once defined a public one
still import it. The modules below are gone, so their old names lead to their new homes.
"""

import sys

from . import urls
from .forms import fields, form
from .text import parsing, rendering
from .values import turns

sys.modules.update(
    {
        "moltzap_proto.collectives.fields": fields,
        "moltzap_proto.collectives.forms": form,
        "moltzap_proto.collectives.message_text": parsing,
        "moltzap_proto.collectives.rendering": rendering,
        "moltzap_proto.link.url": urls,
        "moltzap_proto.presentation.values": turns,
    }
)
