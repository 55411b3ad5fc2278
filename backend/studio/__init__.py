"""Everything specific to Label Studio: its formats, its API, and the embedded server."""
