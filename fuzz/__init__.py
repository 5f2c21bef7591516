"""Fuzzers for MoltZap's own development. `docs/fuzzing.md` says how to run and extend them."""
