"""The quota, the lowest link version and the operator's list, where they meet the release."""

import json

import pytest

from moltzap_proto import ServiceRpcError
from tests.router.wire import command
from tests.trials.release.support import WAIT, assert_sound, port_of, take, text
