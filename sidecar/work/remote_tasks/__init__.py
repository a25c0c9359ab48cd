"""Tasks that another region works. There, each is the one task of a remote run."""
