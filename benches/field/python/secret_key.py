import hashlib


def derive_key(passphrase: str) -> bytes:
    """scrypt takes 128 MiB while it runs, and then gives it back."""
    return hashlib.scrypt(passphrase.encode(), salt=b"audit", n=2**17, r=8, p=1, maxmem=2**28)
