"""Builds models for annealers and other Ising hardware. Nothing here is trusted: the checker proves each model afresh.

A target goes down through these:

    circuit      rewrites it with gates, adders, slacks and partial sums, until every term is quadratic
    qubo         rounds and recentres the objective, and makes copies of variables that have too many couplings
    relaxation   has the linear programs behind that, and behind the bound on the penalty
    ceilings     finds the least penalty that can be proved, and the hints for its proof
    layout       puts the variables on two layers, with spins that pass on what a layer or a limit does not allow
    designs      makes a model of each choice, and its certificate
    search       compares designs by annealing them (trial)
    advice       says what would do if none fits
"""
