"""`python -m moltzap_drivers` is the `moltzap` command."""

from .cli import main

main()
