name: sex
decision: Hire(V)
protected: Female(V)
measures: {rd: 0.05}
