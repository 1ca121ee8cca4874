"""python -m benchmarks [CASE...]. The exit code is 1 if a target is missed."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cromwatch
from benchmarks import backfill, growth, object_store
from benchmarks.harness import outside

CASES = {
    "backfill": backfill.from_empty,
    "slow-cromwell": backfill.from_slow_cromwell,
    "object-store": object_store.against_five_readers,
    "history": growth.one_more_workflow,
    "large-workflow": growth.one_large_workflow,
    "rest": growth.at_rest,
    "help": backfill.showing_help,
}
# These print tables of their own.
SCRIPTS = {"sizing": lambda: [outside("samples/traces")], "simulation": list}

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("cases", nargs="*", help=", ".join([*CASES, *SCRIPTS]))
chosen = parser.parse_args().cases or [*CASES, *SCRIPTS]
if unknown := set(chosen) - {*CASES, *SCRIPTS}:
    parser.error(f"no such case: {', '.join(unknown)}")
os.environ.update(AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy", AWS_EC2_METADATA_DISABLED="true")

# As installing does. A checkout may not have been compiled.
compileall.compile_dir(Path(cromwatch.__file__).parent, quiet=1)

missed = False
with tempfile.TemporaryDirectory() as scratch:
    for case in chosen:
        print(f"\n{case}", flush=True)
        if case in SCRIPTS:
            script = Path(__file__).with_name(f"{case}.py")
            missed |= subprocess.run([sys.executable, script, *SCRIPTS[case]()]).returncode != 0
            continue
        for figure in CASES[case](Path(scratch)):
            bound = (
                f">= {figure.at_least:g}"
                if figure.at_least
                else ""
                if figure.at_most is None
                else f"<= {figure.at_most:g}"
            )
            verdict = bound and ("met" if figure.is_met else "MISSED")
            print(
                f"  {figure.name:50} {figure.value:9.3f}  {bound:8} {verdict:7} {figure.detail}", flush=True
            )
            missed |= not figure.is_met
sys.exit(missed)
