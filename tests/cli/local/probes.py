"""Ways to look at real servers and processes from outside."""

import socket
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import psutil
import redis


def wait_until(condition: Callable[[], object], seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def listens(url: str) -> bool:
    address = urlsplit(url)
    with socket.socket() as connection:
        return connection.connect_ex((address.hostname, address.port)) == 0


def has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def ask_redis(url: str, *command: str):
    with redis.Redis.from_url(url, decode_responses=True) as client:
        return client.execute_command(*command)
