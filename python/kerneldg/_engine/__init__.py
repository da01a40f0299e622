"""The solver that every projection method shares. It knows nothing of scikit-learn.

A method states a `Problem`: weights on scatter terms. A solver finds a small `Space` that holds
the solutions, and the eigenproblem is solved there.
"""
