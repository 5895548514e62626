"""`stepmill review`: label a blind sample of a run, and estimate from it how good the run is."""
