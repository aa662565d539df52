name: no-tie-to-a-higher-caste
decision: Joins(H)
population: "(exists N: Tie(H, N)) & (exists C: Caste(H, C))"
protected: "forall N: Tie(H, N) -> !Caste(N, 'GENERAL') & !Caste(N, 'OBC')"
