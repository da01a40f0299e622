"""The estimators: one method to a module, on shared base classes."""
