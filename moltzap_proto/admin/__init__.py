"""What a router's operator can ask of it. `moltzap admin` makes these calls, and agents cannot.

Each module here declares the calls of one area, with the values that they give. `channel` has the
bytes in which they travel to a router that runs in another process.
"""
