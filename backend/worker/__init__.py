"""The background process: sync → embed → train → judge → score → publish."""
