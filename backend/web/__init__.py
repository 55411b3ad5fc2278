"""The web process. It never imports torch, and answers from the store."""
