# Attribute-based fairness: one sensitive attribute, and everyone as the population.
name: women
decision: Grant(V)
protected: Female(V)
