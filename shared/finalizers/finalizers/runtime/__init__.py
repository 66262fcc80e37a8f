"""Running a controller: the watch, the queue, the leader, the probes."""
