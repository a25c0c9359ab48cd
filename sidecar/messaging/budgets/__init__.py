"""Token buckets that the whole namespace shares."""
