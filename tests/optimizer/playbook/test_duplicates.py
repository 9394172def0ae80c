import asyncio

import pytest

from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.meter import Meter
from ctxopt.playbook.duplicates import Duplicates
from ctxopt.playbook.options import LearnOptions
from ctxopt.store.store import Store
from support.playbooks import book, bullets


@pytest.mark.real_model
def test_the_embedded_model_tells_a_rewording_from_other_advice(tmp_path):
    usual = LearnOptions()
    held = book(bullets("Ask for the order number.", "Always check the units before adding amounts."))
    texts = [
        "Before adding amounts, always verify the units.",
        "Always check the date before booking a repair.",
    ]

    async def twins():
        with Store(tmp_path) as store:
            async with Meter(store) as meter:
                found = Duplicates(
                    lambda some: CaseCalls(meter).embed(usual.embedder, some), usual.similarity
                )
                return [await found.twin(text, list(held.bullets.values())) for text in texts]

    assert asyncio.run(twins()) == [held.bullets["misc-00002"], None]
