"""The fleet as tools for a model: an MCP server over the operations."""
