"""The API's description in OpenAPI 3.1. Only `routes` is imported before someone asks for it."""
