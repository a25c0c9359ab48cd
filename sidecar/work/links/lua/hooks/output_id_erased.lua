use("links").revoke((...))
