"""Builds models of targets. Nothing here is trusted: the checker proves each model afresh.

A target goes down through these:

    portfolio      tries constructed and fitted models, and keeps the best that is proved
    goal           turns the claim into an error budget and a penalty
    plans          lists the ways to build the whole target; carries restates its sums, and paper is Theorem 7
    coded_parts    chooses the constraints "one of N" that codes builds, and leaves the rest to parts
    parts          goes term by term, or by the groups that clusters finds
    constructions  lists the ways to build one term, from levels, symmetric, tables and trees. Each gives a Piece
    assembly       adds up the pieces, has stars cover their polynomials with units, and writes the certificate

The cubes of a polynomial, and units, are handled as arrays throughout: see polynomials, units and set_cover.
"""
