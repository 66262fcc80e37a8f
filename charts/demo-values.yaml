# For the operators beside the demo backends: quick enough to watch, and to test against.
settings:
  resync: 5s
  sweepInterval: 5s
