import subprocess
import sys

import pytest

pytest.importorskip("schemathesis")


def test_schemathesis_finds_nothing(serve, columns_model, tmp_path):
    call = serve(columns_model, token="t")
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{call.url}/openapi.json"),
        *("--header", "Authorization: Bearer t", "--max-examples", "10", "--seed", "0"),
        *("--phases", "examples,fuzzing", "--generation-database", "none"),
        *("--suppress-health-check", "all", "--checks", "all"),
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
