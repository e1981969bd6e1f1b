"""The HTTP API. Routes translate requests and responses, and hold no logic."""
