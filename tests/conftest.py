import gc


def pytest_collection_finish():
    """Spares every later garbage collection a walk over the imports and the collected tests."""
    gc.collect()
    gc.freeze()
