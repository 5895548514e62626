"""`stepmill push`: gather what a run has exported, and bring a destination up to date with it."""
