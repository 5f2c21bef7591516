"""MoltZap's own servers, run through their commands."""

import runpy
import sys

from moltzap_drivers import blocking


def router(driver, durability, store=None):
    options = ["--port", "0", "--driver", driver, "--durability", durability]
    _run("moltzap_drivers", "router", *options, *(["--store", store] if store else []))


second_router = router


def daemon(driver, url):
    blocking.register("requester", url)
    _run("moltzap_drivers.moltzapd", "--profile", "requester", "--driver", driver)


def _run(module, *arguments):
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__")
