"""Random damage to a JSON document."""

from hypothesis import strategies as st


def mutate(parent, data, values):
    """Delete one field at some depth, or replace it by one of `values`."""
    while True:
        keys = list(parent) if isinstance(parent, dict) else range(len(parent))
        child = parent[key := data.draw(st.sampled_from(keys))]
        if not (child and isinstance(child, dict | list) and data.draw(st.integers(0, 7)) < 7):
            break
        parent = child
    if data.draw(st.integers(0, 4)) == 4:
        del parent[key]
    else:
        parent[key] = data.draw(values)
