import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from distributed import Client
from sklearn.datasets import load_digits

from tests.examples.scripts import EXAMPLES, figure, load, run

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_table_to_onnx(tmp_path):
    pytest.importorskip("onnxruntime")
    output = run("table_to_onnx", tmp_path)
    assert figure(output, "held-out accuracy") >= 0.95
    assert figure(output, "labels that differ in ONNX Runtime") == 0
    assert figure(output, "largest gap in a probability") < 1e-5


@pytest.mark.slow
def test_dask_search(tmp_path):
    output = run("dask_search", tmp_path, rates=1, epochs=20)
    one, two = (line.split()[-1] for line in output.splitlines()[:2])
    assert output.startswith("1 worker") and "\n2 worker" in output
    assert one == two and float(one) > 0.9


@pytest.mark.slow
def test_a_search_on_dask_equals_a_serial_one_compiles_once_and_survives_a_killed_worker():
    def compilations():
        from tinygrad_mlp.compiler.native import blueprint

        return blueprint._shared.cache_info().misses

    def kill_a_busy_worker():
        while not (busy := [address for address, tasks in client.processing().items() if tasks]):
            time.sleep(0.01)
        psutil.Process(processes[busy[0]]).kill()

    example = load("dask_search")
    x, y = load_digits(return_X_y=True)
    job = (x / 16, y, 2, 60)
    serial = example["search"](*job)
    with example["local_cluster"](2) as cluster, Client(cluster) as client:
        np.testing.assert_array_equal(example["search_on"](client, *job), serial)
        # 24 fits of two widths, each with a full and a short batch.
        assert set(client.run(compilations).values()) <= {2, 4}
        processes = client.run(os.getpid)
        killer = threading.Thread(target=kill_a_busy_worker, daemon=True)
        killer.start()
        np.testing.assert_array_equal(example["search_on"](client, *job), serial)
        killer.join()
        assert len(set(processes.values()) & set(client.run(os.getpid).values())) == 1


@pytest.mark.slow
def test_dask_stream():
    cap = load("dask_stream")["MEMORY_CAP_MB"]
    # In a process of its own, since this one's memory holds what other tests left.
    code = "import dask_stream; dask_stream.main(rows=3_000_000)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=EXAMPLES, text=True)
    assert figure(output, "most memory of any process, MB") < cap <= figure(output, "array, MB") / 2
    assert figure(output, "held-out accuracy") > 0.95


@pytest.mark.slow
def test_dask_stream_learns_from_a_few_blocks(tmp_path):
    assert figure(run("dask_stream", tmp_path, rows=200_000), "held-out accuracy") > 0.8
