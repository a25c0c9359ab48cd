"""Imports aiohttp without two things that would take 3 MiB of every sidecar.

One is the system's certificates, which it loads twice. The daemon's own requests load them on first use; see
`outbound.connector`. The other is the C++ library behind `frozenlist`, whose lists no request goes through.
"""

import importlib
import os

_MEANWHILE = {"SSL_CERT_FILE": os.devnull, "FROZENLIST_NO_EXTENSIONS": "1"}

_before = {name: os.environ[name] for name in _MEANWHILE if name in os.environ}
os.environ.update(_MEANWHILE)
try:
    importlib.import_module("aiohttp")
finally:
    for _name in _MEANWHILE:
        del os.environ[_name]
    os.environ.update(_before)
