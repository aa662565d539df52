"""`infer` and `sweep`: the pipeline, the one solve sequence and the verifier."""
