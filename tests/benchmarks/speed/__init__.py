"""MoltZap's speed beside a floor and its peers. See docs/performance.md."""
