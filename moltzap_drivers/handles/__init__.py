"""The objects that a host holds and calls: endpoints, turn clients and bare links."""
