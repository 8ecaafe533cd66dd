"""The proof checker. It replays explicit steps on the model as stored and on the user's target, and makes no choices.

Read it in this order:

    intervals        exact rationals, and Arb for exp and log
    bounds           what a proof establishes
    verdict          from those bounds to "proved"
    evaluation       g and f at given states
    enumeration      proof by visiting every state
    decomposition    proof by writing g as one stand-in for each part of the target, plus a remainder
    remainder, levels, leaves, one_hot    its rules
    rewriting        targets that mean the same
    refutation       from a state, or a set of states, to "refuted"

That is all for a compiled model. The rest serves two further questions:

    matching, chains                                models that are converted from another, or checked against one
    auxiliary, ground_states, quadratic, repairs    models for hardware
"""
