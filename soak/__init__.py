"""A steady load with short retentions, under which all that is stored must level off."""
