import json
import random

from sidecar.work.mcp.cutting import RESULT_BYTES, Reread, cut_to_fit, page_at
from tests.work.mcp.calls import call, follow, refused

LONG = "".join(f'{n} "é😀\x01\n' for n in range(8000))


async def restored(result, read):
    """The result as it was before the cut, by the calls that it names."""
    for note in result.pop("cut"):
        *steps, last = [it.replace("~1", "/").replace("~0", "~") for it in note["path"].split("/")[1:]]
        holder = result
        for step in steps:
            holder = holder[int(step) if isinstance(holder, list) else step]
        last = int(last) if isinstance(holder, list) else last
        text, page = holder[last][: note["shown"]], note
        assert holder[last] == text + "…"
        while page["next"]:
            page = await read(page["next"])
            assert page["offset"] == len(text)
            text += page["text"]
        holder[last] = text if note["format"] == "text" else json.loads(text)
    return result


async def test_any_result_is_cut_to_the_limit_and_can_be_read_whole():
    chance, reread, cuts = random.Random(3), Reread("get_run", {"id": "r"}), 0

    def value(depth):
        kind = chance.randrange(5 if depth else 3)
        if kind < 3:
            return (LONG[: chance.choice([0, 900, 9000, 40_000])], list(range(chance.choice([1, 9000]))), None)[kind]
        members = [value(depth - 1) for _ in range(chance.randint(0, 3))]
        return (
            members
            if kind == 3
            else {chance.choice(["", "a/b~0", "\n", "k" * 9000]) + "x" * n: it for n, it in enumerate(members)}
        )

    async def read(next):
        page = page_at(document, next["arguments"]["cursor"], reread)
        assert len(page) <= RESULT_BYTES
        return json.loads(page)

    for _ in range(150):
        whole = {"a": value(5), "b": value(2), "c": value(1)}
        document = json.dumps(whole).encode()
        short = cut_to_fit(document, reread)
        assert len(short) <= RESULT_BYTES
        if short != document:
            cuts += 1
            assert await restored(json.loads(short), read) == whole
    assert cuts > 50


async def test_the_rest_comes_from_any_sidecar_unless_it_has_changed(sidecar, other):
    async def whole(result):
        return await restored(result, lambda next: follow(other, next))

    await sidecar.subscribe("writer", description="Writes.")
    asking = {"to": "writer", "data": {"text": LONG}, "idempotency_key": "k", "wait": 0}
    run = (await call(sidecar, "ask_agent", **asking))["run"]
    (delivery,) = (await whole(await call(sidecar, "take_work", subscription="writer", wait=5)))["deliveries"]
    assert delivery["event"]["data"] == {"text": LONG}
    result = {"title": "Tides", "body": LONG, "rows": list(range(20_000))}
    await call(sidecar, "finish_work", id=delivery["id"], result=result)

    answer = await call(sidecar, "ask_agent", **asking)
    assert (answer["result"]["title"], len(answer["cut"])) == ("Tides", 2)
    assert await whole(answer) == {"run": run, "state": "done", "result": result}
    assert await whole(await call(sidecar, "get_run", id=run)) == (await sidecar.get(f"/v1/runs/{run}")).ok()
    large = await call(sidecar, "start_run", tasks={f"t{n}": {"manual": True, "needs": ["t0"][:n]} for n in range(300)})
    assert (large["counts"]["waiting"], len((await whole(large))["tasks"])) == (299, 300)

    await call(sidecar, "put_state", space="s", key="k", value=LONG)
    item = await call(sidecar, "get_state", space="s", key="k")
    arguments = item["cut"][0]["next"]["arguments"]
    assert (await whole(item))["value"] == LONG
    await call(other, "put_state", space="s", key="k", value=LONG + ".")
    assert "has changed" in (await refused(other, "get_state", **arguments))["detail"]
