"""The exit statuses that are not the command's own. They follow sysexits.h and the shell."""

from sidecar.cli.output import Failure


class Unavailable(Failure):
    exit_code = 69


class Held(Failure):
    exit_code = 75


class Lost(Failure):
    exit_code = 76


class CannotRun(Failure):
    exit_code = 126


class NotFound(Failure):
    exit_code = 127
