"""The command: `python3 -m soak BINARY [--seed N] [--faults 200]`. It exits with 1 on a breach."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from . import checks, rig, run, summary
from .record import Record

TOOLS = ["initdb", "postgres", "psql", "minio", "curl"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m soak", description="Checks the guarantees under random faults.")
    parser.add_argument("binary", type=Path, help="the restante binary")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the faults and their times")
    parser.add_argument("--faults", type=int, default=200, help="how many; 200 by default")
    options = parser.parse_args()
    binary = options.binary.resolve()
    if missing := [tool for tool in [str(binary), *TOOLS] if not shutil.which(tool)]:
        parser.error(f"cannot find {', '.join(missing)}")
    if options.faults < 0:
        parser.error("--faults cannot be negative")
    # So that what was started is stopped, as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    record, directory = Record(), Path(tempfile.mkdtemp(prefix="restante-soak-", dir="/tmp"))
    # Under root, PostgreSQL runs as another user, who must be able to enter.
    directory.chmod(0o711)
    print(f"Soaking with --seed {options.seed} --faults {options.faults} in {directory}", flush=True)
    is_checked = False
    try:
        with rig.assemble(binary, directory, record, options.seed) as assembled:
            run.soak(assembled, options.seed, options.faults)
            checks.check(assembled)
        is_checked = True
    finally:
        summary.show(record, is_checked)
        if has_passed := is_checked and not record.breaches:
            shutil.rmtree(directory)
        else:
            print(f"The logs and the data are kept in {directory}", file=sys.stderr)
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
