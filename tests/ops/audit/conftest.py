from tests.cli.conftest import bare_cli, cli  # noqa: F401
