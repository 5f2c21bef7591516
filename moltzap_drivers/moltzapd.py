"""`python -m moltzap_drivers.moltzapd` is the `moltzapd` command."""

from .cli.daemon import main

if __name__ == "__main__":
    main()
