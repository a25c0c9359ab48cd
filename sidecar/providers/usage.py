"""The ways in which replies report their tokens. Hosts copy each other's, so any reply is tried with all of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class UsageFormat:
    # Within the usage object. The counts in each tuple are added up.
    input: tuple[str, ...]
    output: tuple[str, ...]
    total: str | None = None
    cache_reads: str | None = None  # more input, which the provider's own limiter may not count
    steps: str | None = None  # a list of the model's runs, each with a `type` and counts of its own
    extra_steps: tuple[str, ...] = ()  # the types of those that the usage object's own counts leave out

    at: tuple[str, ...] = ("usage",)  # in a reply, or in an event of a stream
    opening_at: str | None = None  # in a stream's first event, which knows only the input


USAGE_FORMATS = (
    # OpenAI's chat, and Mistral
    UsageFormat(("prompt_tokens",), ("completion_tokens",), "total_tokens"),
    # Anthropic, and OpenAI's newer calls
    UsageFormat(
        ("input_tokens", "cache_creation_input_tokens"),
        ("output_tokens",),
        "total_tokens",
        cache_reads="cache_read_input_tokens",
        steps="iterations",
        extra_steps=("compaction", "advisor_message"),
        at=("usage", "response.usage"),
        opening_at="message.usage",
    ),
    # Gemini's content, and its interactions
    UsageFormat(
        ("promptTokenCount", "toolUsePromptTokenCount"),
        ("candidatesTokenCount", "thoughtsTokenCount"),
        "totalTokenCount",
        at=("usageMetadata",),
    ),
    UsageFormat(
        ("total_input_tokens",),
        ("total_output_tokens", "total_thought_tokens"),
        "total_tokens",
        at=("usage", "interaction.usage"),
    ),
    # Bedrock's Converse
    UsageFormat(("inputTokens", "cacheWriteInputTokens"), ("outputTokens",), cache_reads="cacheReadInputTokens"),
    # Replicate
    UsageFormat(("input_token_count",), ("output_token_count",), at=("metrics",)),
)
