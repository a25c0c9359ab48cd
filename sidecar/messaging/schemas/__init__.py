"""The registry of JSON Schemas for events' data, and the checks against it."""
