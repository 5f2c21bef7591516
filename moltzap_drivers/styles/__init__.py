"""The little in which `aio`, `blocking` and `threaded` differ.

Only `aio.py` is written by hand. `make twins` generates the other two from it, and makes each
import its own module from here. So all three modules offer the same names:

    opener      makes an `Opening` of a function that opens something, yields it and closes it
    running     runs a machine for the length of a block, and gives its `Reactor`
    observing   gives the host's handlers a place to run, and gives a way to call the machine
    off_loop    enters and leaves a blocking context manager without holding up an event loop
    run_sync    does the same for a blocking function
"""
