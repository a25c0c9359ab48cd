"""The consumer's process, which runs until it is killed.

Its arguments are a module with `consume(address, load, ledger)`, that address, the ledger's path, and the load.
"""

import importlib
import sys
from pathlib import Path

import uvloop

from benchmarks.ledger import Ledger
from benchmarks.workload import Load

if __name__ == "__main__":
    module, address, ledger, *load = sys.argv[1:]
    uvloop.run(importlib.import_module(module).consume(address, Load(*map(int, load)), Ledger(Path(ledger))))
