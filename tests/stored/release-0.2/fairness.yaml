name: sex
decision: Hire(V)
groups: Sex(V, G)
