"""Pins what the coming release promises: `make pins`.

It writes `surface-2.txt`, with what has been added to the public surface, and `stored/format-2`.
Once those are released they never change, so raise `NUMBER` before running this again.
"""

import logging
import shutil
import tempfile
from pathlib import Path

from tests.promises import surface, write_stored

NUMBER = 2
HERE = Path(__file__).parent


def pin_surface(file):
    earlier = {line for each in surface.PINS if each != file for line in surface.read(each)}
    added = [line for line in surface.lines() if earlier.isdisjoint((line, line.replace("!", "")))]
    file.write_text("".join(f"{line}\n" for line in added), "utf-8")


def pin_stored(folder):
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        write_stored.write(home)
        for file in filter(Path.is_file, home.rglob("*")):
            for path in (home, HERE.parents[1]):
                assert bytes(path) not in file.read_bytes(), f"{file.name} holds the path {path}"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(home, folder)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # The agents report each mishap that they are put through.
    pin_surface(HERE / f"surface-{NUMBER}.txt")
    pin_stored(HERE / "stored" / f"format-{NUMBER}")
