import subprocess
import sys

PROGRAM = """
import atexit
from bitlogit_cli.process import QuickExit

ending = QuickExit()
atexit.register(print, "a later handler", end="")
print("unflushed, ", end="")
ending.status = 3
"""


def test_a_quick_exit_keeps_the_output_the_other_handlers_and_the_status():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (3, "unflushed, a later handler", "")
