"""`sidecar demo --regions`: the same run, spread over three regions, of which one is cut off."""
