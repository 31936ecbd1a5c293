"""The records that pass between the client, the worker and the store.

Times are Unix seconds on the store's clock. Durations are seconds.
"""
