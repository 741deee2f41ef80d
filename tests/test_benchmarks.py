"""The benchmark compares like with like. Nothing here is timed."""

import runpy
import sys
from dataclasses import replace

import pytest

from benchmarks import derivatives, fourier, job_worker, loops, processes, step_worker
from benchmarks.agreement import check_losses
from benchmarks.broad import race
from benchmarks.report import broad_tables, job_tables, publish, step_tables
from benchmarks.workloads import JOBS, WORKLOADS


def losses(workload, *contenders):
    steps = {name: step_worker.CONTENDERS[name](WORKLOADS[workload]) for name in contenders}
    return {name: [step(number) for number in range(5)] for name, step in steps.items()}


def short_job(workload, contender):
    job = JOBS[workload]
    return job_worker.CONTENDERS[contender](replace(job, rows=3 * job.batch_size, epochs=2))


def job_losses(workload, *contenders):
    return {name: short_job(workload, name)() for name in contenders}


@pytest.mark.parametrize("workload", ["circle", "digits", "mnist"])
def test_our_steps_follow_backpropagation_by_hand(workload):
    check_losses(workload, losses(workload, "NumPy by hand", "eager", "jit", "native"))


@pytest.mark.torch
@pytest.mark.parametrize("workload", WORKLOADS)
def test_our_steps_follow_pytorch(workload):
    check_losses(workload, losses(workload, "PyTorch", "eager", "jit", "native"))


@pytest.mark.parametrize("workload", ["circle", "digits"])
def test_our_jobs_agree(workload):
    check_losses(workload, job_losses(workload, "eager", "jit", "native"))


@pytest.mark.torch
@pytest.mark.parametrize("workload", JOBS)
def test_our_jobs_follow_pytorch(workload):
    check_losses(workload, job_losses(workload, "PyTorch", "eager", "jit", "native"))


def test_a_second_model_learns_from_the_start_again():
    train = short_job("digits", "eager")
    first = train()
    assert first[1] < first[0]
    assert train() == first


def test_processes_imports_without_the_module_that_windows_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    assert "peak_megabytes" in runpy.run_path(processes.__file__)


def test_losses_that_differ_stop_the_run():
    with pytest.raises(AssertionError, match="b and a do not train the same digits model"):
        check_losses("digits", {"a": [2.0, 1.0], "b": [2.0, 1.01]})


def test_job_ratios_are_above_one_where_we_are_faster():
    native = {"second": 1.0, "fresh": 4.0, "memory": 50.0}
    jax = {"second": 3.0, "fresh": 2.0, "memory": 200.0}
    table = job_tables({"circle": {"native": native, "JAX": jax}})["job-ratios"]
    assert "| Second model, ÷ JAX scan | 3.00 |" in table
    assert "| Fresh process, ÷ JAX scan | 0.50 |" in table
    assert "| Fresh process, ÷ PyTorch loop | – |" in table


def test_publishing_replaces_a_table(tmp_path):
    figures = {"start": 1.0, "memory": 1.0}
    results = {"circle": {"eager": {"call": 2.0, **figures}, "PyTorch": {"call": 1.0, **figures}}}
    page = tmp_path / "page.md"
    page.write_text(
        "<!-- job-ratios -->\n| kept |\n\n<!-- ratios -->\n| old |\n\nProse.\n", "utf-8"
    )
    publish(page, step_tables(results))
    text = page.read_text("utf-8")
    assert "| eager ÷ PyTorch | 0.50 |" in text
    assert "old" not in text
    assert "| kept |" in text
    assert text.endswith("|\n\nProse.\n")


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # torch.func calls it.
@pytest.mark.parametrize("problem", derivatives.PROBLEMS)
def test_our_derivatives_are_those_of_torch_func(problem):
    expected = derivatives.digest(derivatives.build("torch.func", problem)())
    for name in ("eager", "native"):
        assert derivatives.digest(derivatives.build(name, problem)()) == pytest.approx(expected)


@pytest.mark.jax
@pytest.mark.parametrize("job", loops.JOBS)
def test_our_loops_follow_jax(job, request):
    import jax

    request.addfinalizer(lambda: jax.config.update("jax_enable_x64", False))  # The job sets it.
    ours, theirs = (loops.gradient_of(job, library, 1) for library in ("ours", "jax"))
    loops.check_gradients(ours[0](ours[1]), theirs[0](theirs[1]))
    assert ours[0].numpy_ops == []


@pytest.mark.torch
def test_our_gradient_through_fft2_is_that_of_pytorch():
    names = ["eager", "jit", "native", "PyTorch"]
    fourier.check({x: {"digest": derivatives.digest(fourier.CONTENDERS[x]()())} for x in names})


@pytest.mark.torch
@pytest.mark.parametrize("job", race.JOBS)
def test_the_broad_jobs_follow_pytorch(job):
    names = ["PyTorch", "eager", "native"]
    race.check({name: race.samples(race.build(name, job)) for name in names})


def test_broad_results_that_differ_stop_the_run():
    with pytest.raises(AssertionError, match="b differs from a"):
        race.check({"a": [[1.0, 0.0]], "b": [[1.0, 0.001]]})


def test_the_broad_summary_takes_the_best_peer():
    def figures(*times):
        names = ["eager", "native", "PyTorch", "JAX", "JAX, one thread calling"]
        return {name: {"call": time} for name, time in zip(names, times, strict=True)}

    results = {"first": figures(1, 1, 4, 3, 2), "second": figures(4, 1, 8, 9, 10)}
    summary = broad_tables(results)["broad-means"]
    assert "| eager ÷ PyTorch | 2.83 | 2.00 | second |" in summary
    assert "| native ÷ JAX or PyTorch | 4.00 | 2.00 | first |" in summary
