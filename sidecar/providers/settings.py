"""One entry of the `providers` table."""

import re
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from sidecar.core.formats.fields import Amount, Choice, Duration, Field, Name, PositiveAmount, Timeout, Wait, text
from sidecar.core.formats.models import Model
from sidecar.core.formats.names import shown
from sidecar.core.formats.paths import cannot_read
from sidecar.messaging.queues.settings import Url

_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_ONLY_GENERIC = (
    "id_field",
    "status_field",
    "poll_status_field",
    "failed_items_field",
    "status_path",
    "create_path",
    "created_id_field",
)


class Kind(Choice):
    OPENAI = "openai"
    ANTHROPIC = "anthropic"
    GEMINI = "gemini"
    MISTRAL = "mistral"
    REPLICATE = "replicate"
    GENERIC = "generic"


class Auth(Choice):
    STANDARD = "standard"
    HMAC = "hmac"
    BEARER = "bearer"
    MTLS = "mtls"


class HmacStyle(Choice):
    GITHUB = "github"
    STRIPE = "stripe"


class BaseUrl(str, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        url = Url.parse(value)
        parts = urlsplit(url)
        if "?" in url or "#" in url or "@" in parts.netloc:
            raise ValueError("must have no user, query or fragment")
        return cls(url.rstrip("/"))


class HeaderName(str, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        if not _TOKEN.fullmatch(name := text(value).strip()):
            raise ValueError("must be the name of an HTTP header")
        return cls(name)


class UrlPath(str, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        if not re.fullmatch(r"/[!-~]*", path := text(value).strip()):
            raise ValueError("must begin with '/' and be percent-encoded, such as /v1/jobs/{id}")
        return cls(path)


Statuses = list[str | int | bool]


class Description(Model, omit_defaults=True):
    """How to read what a provider says of its jobs. It has no secrets, and is stored with each webhook."""

    kind: Kind
    """`generic` is for any other service, which the fields below describe."""
    # The statuses that end a job. A vendor's own are added to.
    succeeded: Statuses = msgspec.field(default_factory=list)
    """More statuses with which a job has succeeded, in any letter case."""
    failed: Statuses = msgspec.field(default_factory=list)
    """Likewise, for a job that has failed."""
    cancelled: Statuses = msgspec.field(default_factory=list)
    """Likewise, for one that was cancelled."""
    expired: Statuses = msgspec.field(default_factory=list)
    """Likewise, for one that has expired."""
    status_paths: dict[str, UrlPath] = msgspec.field(default_factory=dict)  # by kind of job
    """Another status path for a kind of job, such as `{ batch = "/openai/batches/{id}" }` on Azure."""

    id_field: Name | None = None
    """For `generic`: where a webhook has the job's id, as a dotted path; by default `id`."""
    status_field: Name | None = None
    """Likewise for its status; by default `status`. A payload with neither is about no job."""
    poll_status_field: Name | None = None
    """Where a poll's answer has the status; by default `status_field`."""
    failed_items_field: Name | None = None
    """Where a count of failed items is."""
    status_path: UrlPath | None = None
    """What a poll gets. `{id}` is encoded as one segment, and `{name}` is the id with its slashes kept."""
    create_path: UrlPath | None = None
    """The `POST` that creates a job, for the proxy."""
    created_id_field: Name | None = None
    """Where its answer has the id; by default `id_field`."""


class InferenceSettings(Model):
    """Calls that use tokens, beyond those that the adapter knows. The defaults fit an OpenAI-style chat."""

    paths: Annotated[list[UrlPath], Meta(min_length=1)]
    """The ends of the calls' paths, in which `*` is one segment."""
    output_cap_field: Name = Name("max_tokens")
    """Where a request has its output limit."""
    usage_field: Name = Name("usage")
    """Where a reply has its usage."""
    input_field: Name = Name("prompt_tokens")
    """The input tokens, within that."""
    output_field: Name = Name("completion_tokens")
    """The output tokens, within that."""


class ModelSettings(Model):
    """Dollars for a million tokens."""

    input: Amount | None = None
    """Dollars for a million tokens. Give this and `output`, or neither."""
    output: Amount | None = None
    """Thoughts count as output."""
    cached_input: Amount | None = None
    """For input that is read from a cache; by default `input`."""
    cache_write: Amount | None = None
    """For input that is written to one; by default `input`."""
    max_output_tokens: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    """The most that the model writes in one answer."""

    def __post_init__(self) -> None:
        missing = [name for name in ("input", "output") if getattr(self, name) is None]
        if missing and (self.rates() or not self.max_output_tokens):
            raise ValueError(f"'{missing[0]}' is missing. Write 0 for what is free")

    def rates(self) -> dict[str, Decimal]:
        """Under the names that `genai-prices` has for them."""
        given = {
            "input": self.input,
            "output": self.output,
            "cache_read": self.cached_input,
            "cache_write": self.cache_write,
        }
        return {f"{unit}_mtok": Decimal(str(float(rate))) for unit, rate in given.items() if rate is not None}


class ProviderSettings(Description, kw_only=True):
    base_url: BaseUrl | None = None
    """The origin and any prefix; by default the vendor's. If it ends in a version, polls use that one."""
    api_key: str | None = None
    """For polls and the proxy. With neither this nor a `base_url`, the sidecar does not poll."""
    api_key_file: str | None = None
    """A file that has it, and is read again when it changes."""
    api_key_header: HeaderName | None = None
    """Where the key goes, if not in the vendor's. Only `Authorization` gets `Bearer` before it."""
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    """Added to each request."""
    budget: Name | None = None
    """What polls and proxied calls take from. Give every sidecar the same, and the same `poll_share`."""
    poll_share: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """The part of that budget's `requests` that polls may use; of 600 a minute without one. With 0, this sidecar does
    not poll."""
    sla: Duration | None = None
    """The default for its jobs: 5m, or 30s for a kind without webhooks."""

    budget_wait: Wait = Wait(60)
    """How long a call waits for its budgets and caps before a 429."""
    reply_timeout: Timeout = Timeout(900)
    """The longest silence from the provider. Connecting may take 10 s."""
    bytes_per_token: PositiveAmount = PositiveAmount(4)
    """For the estimate of the input, in which a base64 attachment counts as 1,500 tokens."""
    default_output_tokens: Annotated[int, Meta(ge=0, le=10**9)] = 1024
    """A budget's estimate of the output, if the request sets no limit."""
    count_cache_reads: bool = True
    """Whether Anthropic's cache reads count as input for a budget. Its own limiter may leave them out."""
    inference: InferenceSettings | None = None
    """More calls to estimate, or other usage fields for a known one."""
    default_pause: Duration = Duration(2)
    """After a 429 that states no time."""
    max_pause: Duration = Duration(300)
    """The longest pause after a 429; 0 turns pausing off."""
    no_pause_on: list[Name] = msgspec.field(default_factory=list)
    """More texts that mark a 429 as one that no pause cures."""

    always_take_budget: bool = False
    """Take from `budget` also when a call names others."""
    charge_usd: bool = False
    """Charge a budget's `usd` dimension. A call without a price is then a 400."""
    prices: dict[str, ModelSettings] = msgspec.field(default_factory=dict)
    """By model, in any letter case, with `*` for any text. An exact name wins, and then the longest. A listed model's
    name also covers its dated versions."""
    path_prices: dict[str, Amount] = msgspec.field(default_factory=dict)
    """Dollars for each `POST` to such a path, whatever it uses."""
    max_output_tokens: Annotated[int, Meta(ge=1, le=10**9)] = 32768
    """The output that is reserved under a cap if the request sets no limit, up to the context window."""
    ask_usage: bool | None = None
    """Whether a streamed chat gets `stream_options.include_usage`, whose chunk is taken out of the reply. Unset, that
    is done under a delivery, a cap or `charge_usd`, but not for `mistral`, `generic` and compressed requests. In a body
    over 1 MiB it replaces all of `stream_options`."""
    require_delivery: bool = False
    """Refuse a call that names no delivery, with a 403."""

    auth: Auth = Auth.STANDARD
    """How a webhook is verified: Standard Webhooks' signature, an HMAC, a bearer token or a client certificate."""
    webhook_secret: list[str] | str | None = None
    """One, or a list while it is rotated. Without one, every webhook is a 401."""
    webhook_secret_file: str | None = None
    """Has one secret a line."""
    hmac_style: HmacStyle = HmacStyle.GITHUB
    """GitHub's signs no time, so only the dedup window stops a replay."""
    signature_header: HeaderName | None = None
    """Another header for `hmac` and `bearer`."""
    replay_window: Timeout = Timeout(300)
    """How old a signed time may be."""
    client_names: list[Name] = msgspec.field(default_factory=list)
    """For `mtls`: the certificate's common name, or an alternative name, must be one of these."""

    def __post_init__(self) -> None:
        self._read_secret_files()
        if self.api_key is not None:
            self.api_key = _header_value("api_key", self.api_key)
        if self.webhook_secret is not None and not (self.webhook_secrets and all(self.webhook_secrets)):
            raise ValueError("'webhook_secret' is empty, and anyone could sign with that. Set it, or leave it out")
        self.headers = {
            str(HeaderName.parse(name)): _header_value(f"headers.{name}", value) for name, value in self.headers.items()
        }
        self._check_description()
        self._check_costs()

    def __repr__(self) -> str:
        return f"ProviderSettings(kind={self.kind})"

    @property
    def webhook_secrets(self) -> list[str]:
        given = self.webhook_secret
        return [secret.strip() for secret in ([given] if isinstance(given, str) else given or ())]

    def description(self) -> Description:
        return Description(**{field.name: getattr(self, field.name) for field in msgspec.structs.fields(Description)})

    def _read_secret_files(self) -> None:
        for name in ("api_key", "webhook_secret"):
            if getattr(self, name) is not None and getattr(self, f"{name}_file") is not None:
                raise ValueError(f"'{name}' and '{name}_file' are both set; keep one")
        if self.api_key_file is not None:
            self.api_key = _read("api_key_file", self.api_key_file)
        if self.webhook_secret_file is not None:
            lines = _read("webhook_secret_file", self.webhook_secret_file).splitlines()
            self.webhook_secret = [line for line in lines if line.strip()]

    def _check_costs(self) -> None:
        if self.always_take_budget and not self.budget:
            raise ValueError("'always_take_budget' needs a 'budget'")
        for path in self.path_prices:
            if not path.strip().startswith(("/", "*")):
                raise ValueError(f"'path_prices': {shown(path)} must begin with '/' or '*', such as /v1/batches")
        for field, table in (("prices", self.prices), ("path_prices", self.path_prices)):
            for name, count in Counter(name.strip().lower() for name in table).items():
                if count > 1:
                    raise ValueError(f"'{field}' has {shown(name)} twice, since letter case and spaces do not count")

    def _check_description(self) -> None:
        given = [name for name in _ONLY_GENERIC if getattr(self, name)]
        if given and self.kind is not Kind.GENERIC:
            raise ValueError(f"'{given[0]}' is only for the kind 'generic'")
        if given and not (self.succeeded or self.failed or self.cancelled or self.expired):
            raise ValueError(f"'{given[0]}' is set, but no status ends a job. List some, as in succeeded = ['done']")
        for path in (self.status_path, *self.status_paths.values()):
            if path and "{id}" not in path and "{name}" not in path:
                raise ValueError(f"the status path {path} needs an {{id}}")
        if self.status_path and not self.base_url:
            raise ValueError("'status_path' needs a 'base_url'")


def _header_value(field: str, value: str) -> str:
    if not (value.strip() and value.strip().isascii() and value.strip().isprintable()):
        raise ValueError(f"'{field}' must be printable ASCII text, and not empty")
    return value.strip()


def _read(field: str, path: str) -> str:
    try:
        return Path(path.strip()).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"'{field}': {cannot_read(path, error)}") from None
    except UnicodeDecodeError:
        raise ValueError(f"'{field}': {path} is not UTF-8 text") from None
