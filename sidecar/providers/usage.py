"""The ways in which replies report their tokens. Hosts copy each other's, so any reply is tried with all of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class UsageFormat:
    # Within the usage object. The counts in each tuple are added up.
    input: tuple[str, ...]
    output: tuple[str, ...]
    total: str | None = None
    cache_reads: str | None = None  # more input, which the provider's own limiter may not count
    counts_cache_reads: bool = True  # against a budget; they are paid for in any case
    steps: str | None = None  # a list of the model's runs, each with a `type` and counts of its own
    extra_steps: tuple[str, ...] = ()  # the types of those that the usage object's own counts leave out

    at: tuple[str, ...] = ("usage",)  # in a reply, or in an event of a stream
    opening_at: str | None = None  # in a stream's first event, which knows only the input

    # What has a price of its own, by the unit in `prices.py`. The first field that a reply has for a unit counts.
    parts: tuple[tuple[str, str], ...] = ()
    by_modality: tuple[tuple[str, str], ...] = ()  # input or output, and its list of {modality, tokenCount}


USAGE_FORMATS = (
    # OpenAI's chat, and Mistral
    UsageFormat(
        ("prompt_tokens",),
        ("completion_tokens",),
        "total_tokens",
        parts=(
            ("cache_read", "prompt_tokens_details.cached_tokens"),
            ("cache_read", "prompt_cache_hit_tokens"),
            ("cache_read", "cached_tokens"),
            ("cache_write", "prompt_tokens_details.cache_write_tokens"),
            ("input_audio", "prompt_tokens_details.audio_tokens"),
            ("output_audio", "completion_tokens_details.audio_tokens"),
            ("output_reasoning", "completion_tokens_details.reasoning_tokens"),
        ),
    ),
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
        parts=(
            ("cache_read", "cache_read_input_tokens"),
            ("cache_read", "input_tokens_details.cached_tokens"),
            ("cache_write", "cache_creation_input_tokens"),
            ("cache_write", "input_tokens_details.cache_write_tokens"),
            ("cache_write_1h", "cache_creation.ephemeral_1h_input_tokens"),
            ("input_image", "input_tokens_details.image_tokens"),
            ("output_image", "output_tokens_details.image_tokens"),
            ("output_reasoning", "output_tokens_details.reasoning_tokens"),
            ("web_searches", "server_tool_use.web_search_requests"),
        ),
    ),
    # Gemini's content, and its interactions
    UsageFormat(
        ("promptTokenCount", "toolUsePromptTokenCount"),
        ("candidatesTokenCount", "thoughtsTokenCount"),
        "totalTokenCount",
        at=("usageMetadata",),
        parts=(("cache_read", "cachedContentTokenCount"), ("output_reasoning", "thoughtsTokenCount")),
        by_modality=(("input", "promptTokensDetails"), ("output", "candidatesTokensDetails")),
    ),
    UsageFormat(
        ("total_input_tokens",),
        ("total_output_tokens", "total_thought_tokens"),
        "total_tokens",
        at=("usage", "interaction.usage"),
        parts=(("cache_read", "total_cached_tokens"),),
    ),
    # Bedrock's Converse
    UsageFormat(
        ("inputTokens", "cacheWriteInputTokens"),
        ("outputTokens",),
        cache_reads="cacheReadInputTokens",
        parts=(("cache_read", "cacheReadInputTokens"), ("cache_write", "cacheWriteInputTokens")),
    ),
    # Replicate
    UsageFormat(("input_token_count",), ("output_token_count",), at=("metrics",)),
)
