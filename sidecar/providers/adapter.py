"""What the sidecar must know of a provider. Each file in `adapters/` fills this in, mostly with data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sidecar.providers.usage import USAGE_FORMATS, UsageFormat
from sidecar.work.jobs.models import Finding, Outcome


def dig(document: object, path: str) -> Any:
    """The value at a dotted path such as `data.items.0.id`, or None."""
    for step in path.split("."):
        if isinstance(document, dict):
            document = document.get(step)
        elif isinstance(document, list) and step.isdecimal() and int(step) < len(document):
            document = document[int(step)]
        else:
            return None
    return document


def word_at(document: object, path: str) -> str | None:
    """Text, a whole number or a boolean, as text."""
    value = dig(document, path)
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int) and value != "" else None


def count_at(document: object, path: str) -> int | None:
    """Google writes its counts as text."""
    word = word_at(document, path)
    return int(word) if word and word.isdecimal() and len(word) < 16 else None


def endings(**statuses: str) -> dict[str, Outcome]:
    """`failed="failed incomplete"` says that these two statuses end a job as failed."""
    return {status.lower(): Outcome(outcome) for outcome, listed in statuses.items() for status in listed.split()}


@dataclass(frozen=True)
class Reason:
    """A poll's second request, after a status that does not say whether the work is done."""

    statuses: tuple[str, ...]
    path: str  # added to the status path
    read: Callable[[object], str | None]  # a more exact status, if there is one
    webhooks: tuple[str, ...]  # the statuses of those that say as little, and so bring the next poll forward


@dataclass(frozen=True)
class JobKind:
    name: str
    outcomes: Mapping[str, Outcome]  # by status, in lower case; any other status keeps the job open
    status_path: str | None = None  # None if it cannot be polled
    status_field: str = "status"
    failed_items_field: str | None = None
    # In place of the three above, where one field does not tell.
    read: Callable[[object], Finding | None] | None = None
    reason: Reason | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # for polls

    # Its webhooks' names are this and then a status. None if it has no webhooks.
    webhook_prefix: str | None = None
    webhook_id_field: str = "data.id"
    announced: tuple[str, ...] = ()  # statuses that end a job, and whose webhooks are also events of their own

    id_prefix: str | None = None  # tells the kind of a job that is registered without one
    create_path: str | None = None  # a regular expression for the POST that creates one
    id_field: str = "id"  # in the answer to that
    streamed_id_field: str | None = None  # in an event, if the answer is a stream
    background_field: str | None = None  # if set, the POST creates a job only when this is true in its body

    def finding(self, status: str, document: object) -> Finding:
        failed_items = count_at(document, self.failed_items_field) if self.failed_items_field else None
        return Finding(status, self.outcomes.get(status.strip().lower()), failed_items)

    def read_poll(self, document: object) -> Finding | None:
        """None if it has no status."""
        if self.read:
            return self.read(document)
        status = word_at(document, self.status_field)
        return self.finding(status, document) if status else None


@dataclass(frozen=True)
class Inference:
    """A POST that is known to use tokens, so that they can be estimated from its request."""

    name: str
    # A regular expression; a group `model` names the model, if the body does not. Hosts differ in how a path begins.
    path: str
    output_caps: tuple[str, ...]  # the first that the request has counts; none if the call generates nothing
    has_running_totals: bool = False  # a stream's counts are final only at its end
    usage: UsageFormat | None = None  # tried before the adapter's formats


@dataclass(frozen=True)
class RateLimits:
    """How to read a 429. In a field's path, `*` is every item of a list."""

    # Regular expressions by field. One match means that no pause would help, as when the money has run out.
    lasting: Mapping[str, str] = field(default_factory=dict)
    # The rest tell the wait, if Retry-After does not.
    delay_fields: tuple[str, ...] = ()  # a duration, or a sentence with one after "in"
    reset_headers: Mapping[str, str] = field(default_factory=dict)  # by the header that says that nothing remains


def _unchanged(job_id: str) -> str:
    return job_id


@dataclass(frozen=True)
class Adapter:
    base_url: str | None
    kinds: tuple[JobKind, ...]  # the first is the default
    webhook_name_field: str | None = None
    # Where the key goes. Only `Authorization` has "Bearer" before it.
    key_headers: tuple[str, ...] = ("Authorization",)
    headers: Mapping[str, str] = field(default_factory=dict)  # for polls; an SDK brings its own
    # The same text for all the ways in which the provider writes one job's id.
    job_key: Callable[[str], str] = _unchanged

    key_parameter: str | None = None  # a query parameter in which callers may send a key
    inference: tuple[Inference, ...] = ()
    usage_formats: tuple[UsageFormat, ...] = USAGE_FORMATS  # the first that fits a reply counts
    unwatched_jobs: str | None = None  # a regular expression for POSTs that start work which no `JobKind` can follow
    rate_limits: RateLimits = field(default_factory=RateLimits)
