"""How usage is described in the API."""

from sidecar.api.openapi.shapes import about, named, record

USAGE = named(
    "Usage",
    record(
        usd=about(0.0425, "At list prices, with what tools have reported."),
        calls=about(3, "Those that were sent to a provider."),
        input_tokens=9000,
        output_tokens=2000,
        replayed_calls=about(1, "Those that were answered from a recording."),
        saved_usd=about(0.0125, "What these had cost the first time."),
        unpriced_calls=about(0, "Calls that `usd` leaves out, since their price is not known."),
    ),
)
