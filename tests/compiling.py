from contextlib import contextmanager

import jax


@contextmanager
def compilations():
    """Yields a list that gets an entry for each program compiled in the block."""
    seen = []

    def record(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(record)
    try:
        jax.jit(lambda x: x)(0)
        assert seen.pop(), "JAX no longer reports compilations in this way"
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(record)
