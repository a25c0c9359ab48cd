import os
import pty

from tests.ops.namespace.steps import namespace, outgrow_the_least_journal


async def test_it_shows_starts_and_ends_the_journal_without_a_terminal(fleet, bare_cli):
    bare_cli.variables["SIDECAR_URL"] = (await fleet.start(durability="redis")).url
    assert (await bare_cli.run("durability")).out.startswith("Durability: redis.")

    assert (await bare_cli.run("durability", "JOURNAL")).out.startswith("Durability: journal.")
    status = (await bare_cli.run("status")).out
    assert all(part in status for part in ("Durability: journal.", "of the 614.4 MiB", "\njournal "))
    assert (await bare_cli.run("status", "--json")).json["namespace"]["durability"] == "journal"

    back = await bare_cli.run("durability", "redis", "--json")
    assert back.json["durability"] == "redis"
    assert all(part in back.err for part in ("deletes the journal", "switches again at its next start"))
    assert "'redis', 'journal'" in (await bare_cli.run("durability", "nats", code=2)).err


async def test_on_a_terminal_it_asks_before_going_back(fleet, bare_cli):
    sidecar = await fleet.start(durability="journal")
    for answer, code, durability in ((b"n\n", 1, "journal"), (b"y\n", 0, "redis")):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        await (await bare_cli.start("durability", "redis", "--url", sidecar.url, stdin=terminal)).exits(code)
        os.close(keyboard)
        os.close(terminal)
        assert (await namespace(sidecar))["durability"] == durability


async def test_it_fails_with_the_reason_when_the_journal_is_given_up(own_fleet, bare_cli):
    sidecar = await own_fleet.start(durability="redis", journal_max_bytes="16MiB")
    await outgrow_the_least_journal(sidecar)
    assert "is too small" in (await bare_cli.run("durability", "journal", "--url", sidecar.url, code=1)).out
