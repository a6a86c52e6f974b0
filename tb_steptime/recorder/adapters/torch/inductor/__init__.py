"""The layers inside `torch.compile`.

Inductor's own provenance is off by default, changes the cache key, and is lost on a cache hit. So a
kernel's layers come from what is there on any cache: Dynamo's graph, and the generated Python.
"""
