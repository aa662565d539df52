"""Commands built on the pipeline: check, audit, evaluate, sweep, explain and learn."""
