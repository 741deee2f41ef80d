import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import tinygrad_mlp as tg
from tests.core.support import leaf


def records():
    return (2 * leaf(1)).requires_grad


def test_blocks_nest_and_end_even_on_an_error():
    with pytest.raises(KeyError), tg.no_grad():
        with tg.enable_grad():
            assert records()
        assert not records()
        raise KeyError
    assert records()


def test_another_thread_still_records():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(records).result()
        with tg.no_grad():
            assert pool.submit(records).result()


def test_another_task_still_records():
    async def look():
        await asyncio.sleep(0)
        return records()

    async def both():
        return await asyncio.gather(tg.no_grad()(look)(), look())

    assert asyncio.run(both()) == [False, True]


def test_decorated_functions_and_generators():
    @tg.no_grad()
    def steps():
        yield records()
        yield records()

    assert not tg.no_grad()(records)()
    assert [(inside, records()) for inside in steps()] == [(False, True)] * 2
