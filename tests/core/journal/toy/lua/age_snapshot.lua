-- Make the next snapshot due.
use("journal").state.snapshot_at = 0
