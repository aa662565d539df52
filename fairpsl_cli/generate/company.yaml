name: no-manager-like-them
decision: Promote(E)
protected: "!(exists M, G: Manages(M, E) & Gender(E, G) & Gender(M, G))"
