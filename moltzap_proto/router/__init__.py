"""The router: it checks, orders, stores and forwards posts that it cannot read."""
