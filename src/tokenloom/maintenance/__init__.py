"""Looking after a store: gc, erasure, verify, repair, mirror, status and audits."""
