"""The sampler. It runs under a compute node's own python3: the standard library, Python 3.6.

A job gets these modules as one file, which tools/jobdir/sampler.py makes.
"""
