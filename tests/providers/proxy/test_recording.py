"""Calls under a delivery are recorded, and a later dispatch gets them back."""

from tests.providers.proxy.rig import HELLO, cost
from tests.work.steps.calls import again, one, until_nothing_is_kept


def under(rig, delivery):
    rig.base_url = lambda provider: f"{rig.sidecar.url}/v1/deliveries/{delivery['id']}/proxy/{provider}"


async def every_kind_of_call(rig):
    openai, anthropic = rig.openai(), rig.anthropic()
    chat = await openai.chat.completions.create(model="m", messages=HELLO)
    chunks = await openai.chat.completions.create(
        model="m", messages=HELLO, stream=True, stream_options={"include_usage": True}
    )
    texts = [chat.choices[0].message.content]
    texts.append("".join([it.choices[0].delta.content async for it in chunks if it.choices]))
    events = await openai.responses.create(model="m", input="hi", stream=True)
    texts.append([it async for it in events][-1].response.output_text)
    texts.append((await anthropic.messages.create(model="m", max_tokens=50, messages=HELLO)).content[0].text)
    async with anthropic.messages.stream(model="m", max_tokens=50, messages=HELLO) as stream:
        return [*texts, await stream.get_final_text()]


async def test_the_sdks_get_their_answers_again_and_nothing_is_sent_or_charged(rig):
    sidecar = await rig.start()
    delivery = await one(sidecar)
    for _ in range(2):
        under(rig, delivery)
        assert await every_kind_of_call(rig) == ["hello"] * 5
        delivery = await again(sidecar, delivery, forget="none")
    assert len(rig.upstream.seen) == 5
    assert await rig.spent(10) == cost(55, 35, requests=5)
    await sidecar.ack(delivery)
    await until_nothing_is_kept(rig.fleet)
