import subprocess
import sys


def test_a_sidecar_imports_neither_direction_until_it_is_used():
    program = "import sys, sidecar.daemon; print(*(it.split('.')[-1] for it in sys.modules if '.work.a2a.' in it))"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert sorted(imported.split()) == ["adapters", "api", "clients", "feature"]
