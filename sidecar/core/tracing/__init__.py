"""Spans and their ids. Each feature makes its own spans, and `ops/traces` exports them."""
