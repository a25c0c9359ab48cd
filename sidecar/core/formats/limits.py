"""The limits of the API, in one place."""

NAME_BYTES = 256
# An event's `subject` or `source`, which may be a URL or an object store's key.
REFERENCE_BYTES = 2048
VALUE_BYTES = 512 * 1024
REQUEST_BYTES = 16 * 1024 * 1024
PUBLIC_REQUEST_BYTES = 1024 * 1024
URL_BYTES = 32 * 1024  # room for the longest list of patterns
SOCKET_CALLS = 1000
SOCKET_FRAME_ITEMS = 10_000
# More than a request, so that a body just over its limit gets a 413 and does not end the connection.
SOCKET_FRAME_BYTES = 2 * REQUEST_BYTES
SOCKET_BODY_BYTES = 4 * REQUEST_BYTES  # of all open calls
BATCH_ITEMS = 500
# Of a list or a map in a document of over 1 MiB. Each has a lower limit of its own, which is checked once it is read.
MEMBERS = 20_000
NESTING = 128
WAIT_SECONDS = 300
PAGE_ITEMS = 100
# A page or a list of deliveries ends early once its payloads add up to this.
PAGE_BYTES = REQUEST_BYTES
