"""The real machines on a virtual network, disk and clock, one step at a time."""
