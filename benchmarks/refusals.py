"""Time the whole command on files that are past a limit.

python benchmarks/refusals.py
"""

import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oversized import FILES


def write(case: str, path: Path) -> None:
    path.write_bytes(FILES[case][0]())


def main() -> None:
    print("| File | Seconds | Peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        for case in FILES:
            # A child's peak starts at its parent's, so the file is built elsewhere.
            (writer := Process(target=write, args=(case, path))).start()
            writer.join()
            command = [sys.executable, "-m", "nnvitals", "analyze", path]
            start = time.perf_counter()
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            assert process.returncode == 2, case
            megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
            print(f"| {case} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
