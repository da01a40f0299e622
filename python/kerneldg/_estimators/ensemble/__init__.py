"""`AutoClassifier` and `AutoRegressor`: their members, and how they are weighed."""
