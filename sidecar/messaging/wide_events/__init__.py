"""Events with a type or a subject that format 1 does not allow."""
