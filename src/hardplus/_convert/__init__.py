"""Turns one model into another. Nothing here is trusted: the checker bounds every result.

change         what a user asks for, and the table of conversions
error_chain    the steps taken, each with the error that the checker proves of it
inheritance    the target, the claim and the sources that the result carries
units, tangent, paper    the conversions that go unit by unit
rounding       fixed point and narrower floats
"""
