"""One module for each subcommand of `sidecar`."""
