"""Operations over one WebSocket. It is imported by the first connection."""
