"""Jobs that run at a provider. Each ends in one event, however the news of it arrives."""
