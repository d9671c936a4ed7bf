"""Random calls of every array function, each made from one seed. test_properties.py runs them.

A family's module draws plain arguments. `operands` lays them out in memory, `mistakes` spoils one,
and `case` makes the call and judges what comes of it.
"""
