"""Everything that speaks Label Studio: its formats, its API, and the embedded server."""
