"""Drives every feature through real processes while it breaks them, then checks the history.

To add a feature, put its definitions in `workload.py`, its calls in `load.py`, `traffic.py` or `agent/`, and its final
state in `settling.py`. A check is a function in `checks/`, listed in `CHECKS`; the tests then ask for its docstring,
its mutant and a bad history. A fault has its kind in `kinds.py`, and its action in `faults.py` or `losses.py`.
"""
