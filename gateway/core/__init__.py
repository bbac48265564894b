"""What every other package shares: values, errors, logging, rate limits and the file watcher."""
