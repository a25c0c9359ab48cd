import tempfile

import pytest


@pytest.mark.parametrize("command", ["status", "tail", "dead", "recover", "publish a.b"])
async def test_an_unreachable_sidecar_is_one_line(bare_cli, nowhere, command):
    line = await bare_cli.fails(*command.split(), SIDECAR_URL=f"http://{nowhere}")
    assert f"Cannot reach a sidecar at http://{nowhere}" in line


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://127.0.0.1:port", "http://["])
async def test_a_bad_url_is_one_line(bare_cli, url):
    assert "SIDECAR_URL" in await bare_cli.fails("status", SIDECAR_URL=url)


async def test_the_sidecar_is_found_by_its_own_settings(fleet, bare_cli, tmp_path, nowhere):
    # Not under tmp_path, which can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/api.sock"
        sidecar = await fleet.start(socket=path)
        (tmp_path / "config.toml").write_text(f'socket = "{path}"')
        await bare_cli.run("status", SIDECAR_URL=f"unix:{path}", SIDECAR_LISTEN=nowhere)
        await bare_cli.run("status", SIDECAR_SOCKET=path, SIDECAR_LISTEN="off")
        await bare_cli.run("status", SIDECAR_LISTEN=str(sidecar.daemon.address), http_proxy=f"http://{nowhere}")
        await bare_cli.run("status", SIDECAR_CONFIG=str(tmp_path / "config.toml"), SIDECAR_LISTEN=nowhere)
        await sidecar.stop()


async def test_the_token_comes_from_a_variable_or_a_file(fleet, bare_cli, tmp_path):
    bare_cli.variables["SIDECAR_URL"] = (await fleet.start(api_token="s3cret")).url
    (tmp_path / "token").write_text("s3cret\n")
    assert "401 unauthorized" in await bare_cli.fails("dead")
    await bare_cli.run("dead", SIDECAR_API_TOKEN="s3cret")
    await bare_cli.run("dead", SIDECAR_API_TOKEN_FILE=str(tmp_path / "token"))
    assert "cannot read" in await bare_cli.fails("dead", SIDECAR_API_TOKEN_FILE=str(tmp_path / "absent"))
