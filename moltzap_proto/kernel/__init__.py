"""What every machine is built from: timers, tasks, byte streams, host calls and storage."""
