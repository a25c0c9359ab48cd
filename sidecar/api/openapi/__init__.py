"""The API's description in OpenAPI 3.1. Only `shapes` and `values` are imported before someone asks for it."""
