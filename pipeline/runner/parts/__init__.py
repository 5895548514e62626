"""`base_config.parts`: the input is cut into parts, each of which is a run in its own folder."""
