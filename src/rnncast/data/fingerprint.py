"""Short hashes for cache keys and file names."""

import hashlib


def compute_fingerprint(*parts: object) -> str:
    """Return 20 hex digits of the SHA-256 of `repr(parts)`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
