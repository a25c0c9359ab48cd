"""Answers and errors as HTTP replies."""

import math
from http import HTTPStatus

from aiohttp import web

from sidecar.api.call import Answer, json_answer
from sidecar.core.errors import SidecarError


def reply_of(answer: Answer) -> web.Response:
    return web.Response(body=answer.body, status=answer.status, headers=answer.headers)


def problem_reply(error: SidecarError, for_an_sdk: bool = False) -> web.Response:
    problem = {"type": "about:blank", "title": HTTPStatus(error.status).phrase, **error.problem()}
    if for_an_sdk:
        # The providers' SDKs look for the message and the code here.
        problem["error"] = {"type": "sidecar_error", "code": error.code, "message": error.detail}
    reply = reply_of(json_answer(problem, error.status))
    reply.content_type = "application/problem+json"
    if error.retry_after is not None:
        reply.headers["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
    if error.status == HTTPStatus.UNAUTHORIZED:
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply
